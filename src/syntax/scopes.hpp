#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "syntax/tree.hpp"

namespace torchleak {

/// One name in one scope.
struct Variable {
  std::string_view name;
  /// A function, a class, a comprehension or the root.
  const Node* scope = nullptr;
  /// Names that are assigned to, parameters, and `def`, `class` and import statements. None for a builtin.
  std::vector<const Node*> definitions;
  std::vector<const Node*> reads;
};

/// Which variable each name in a file means, by Python's rules of scope. Parses the whole file.
class Scopes {
 public:
  explicit Scopes(const Tree& tree);

  /// Null for the root.
  const Node* parent(const Node& node) const;
  /// Its place among its parent's children.
  std::size_t position(const Node& node) const;
  /// For a read or a definition. Null for anything else.
  const Variable* variable_of(const Node& node) const;
  /// Null when the file neither binds nor reads it at the top level.
  const Variable* global(std::string_view name) const;
  /// Every `x.name`, read or assigned to.
  Nodes attributes(std::string_view name) const { return listed(attributes_, name); }
  /// Every `def name` that stands in a class.
  Nodes methods(std::string_view name) const { return listed(methods_, name); }
  /// Every `from x import name`; "*" gives star imports.
  Nodes imports(std::string_view name) const { return listed(imports_, name); }
  /// The `return` and `yield` nodes of a function.
  Nodes results(const Node& function) const { return listed(results_, &function); }
  /// Code that has no tree, and so may read any name in it.
  Nodes unread() const { return unread_; }

 private:
  class Builder;

  template <typename Key>
  using Lists = std::unordered_map<Key, std::vector<const Node*>>;

  template <typename Key>
  static Nodes listed(const Lists<Key>& lists, const std::type_identity_t<Key>& key) {
    const auto found = lists.find(key);
    return found != lists.end() ? Nodes(found->second) : Nodes();
  }

  const Node* root_;
  std::unordered_map<const Node*, const Node*> parents_;
  std::map<std::pair<const Node*, std::string_view>, Variable> variables_;
  std::unordered_map<const Node*, const Variable*> variable_of_;
  Lists<std::string_view> attributes_;
  Lists<std::string_view> methods_;
  Lists<std::string_view> imports_;
  Lists<const Node*> results_;
  std::vector<const Node*> unread_;
};

}  // namespace torchleak
