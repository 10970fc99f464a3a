#pragma once

#include <algorithm>
#include <vector>

#include "project/file.hpp"
#include "syntax/scopes.hpp"

namespace torchleak {

/// A node with its file, from which one can go up as well as down.
struct Code {
  const File* file = nullptr;
  const Node* node = nullptr;

  explicit operator bool() const { return node != nullptr; }
  const Node* operator->() const { return node; }
  auto operator<=>(const Code&) const = default;

  /// Another node of the same file.
  Code at(const Node* other) const { return {file, other}; }
  Code operator[](std::size_t index) const { return at(node->children[index]); }
  Code parent() const { return at(file->names().parent(*node)); }
  const Variable* variable() const { return file->names().variable_of(*node); }

  bool is(Syntax kind) const { return node != nullptr && node->kind == kind; }
  bool is_function() const { return is(Syntax::Def) || is(Syntax::Lambda); }
  bool is_callee() const { return parent().is(Syntax::Call) && parent()[0] == *this; }
  /// Whether it is assigned to. The target of `+=` is read too.
  bool is_target() const;
  /// Its place among its parent's children.
  std::size_t index() const { return file->names().position(*node); }

  /// The innermost function that holds it; nothing at the top level.
  Code function() const;
  /// For a `def`, the class that it is a method of, if any.
  Code owner() const;
  /// Whether it holds `inner`, or is the same.
  bool holds(Code inner) const;
};

using Codes = std::vector<Code>;

/// The arguments of a call.
inline Nodes arguments_of(Code call) { return call->children.subspan(1); }

/// Whether a function has a decorator that ends in this name.
bool is_decorated(Code function, std::string_view name);

inline bool is_property(Code function) {
  return is_decorated(function, "property") || is_decorated(function, "cached_property");
}

}  // namespace torchleak
