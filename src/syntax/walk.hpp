#pragma once

#include <functional>
#include <vector>

#include "syntax/tree.hpp"

namespace torchleak {

/// A node and those around it, outermost first.
using NodePath = std::vector<const Node*>;

/// Visits `root` and what it holds, function bodies included, as far as `enter` returns true.
void walk(const Tree& tree, const Node& root, const std::function<bool(const NodePath&)>& enter);

/// Whether two expressions differ only in where and how they are laid out.
bool are_alike(const Node& a, const Node& b);

/// Whether a node, or one in it, passes the test. Function bodies are left out.
bool holds_any(const Node& root, const std::function<bool(const Node&)>& test);

/// The same, for a call of a function or method with one of these names.
bool holds_call(const Node& root, std::initializer_list<std::string_view> names);

/// From the root to the smallest node that covers `span`.
NodePath path_to(const Tree& tree, Span span);

/// The logical line that holds `offset`, or the last one before it. The tree must have a line.
const LogicalLine& logical_line_at(const Tree& tree, std::uint32_t offset);

}  // namespace torchleak
