#pragma once

#include <functional>
#include <vector>

#include "syntax/tree.hpp"

namespace torchleak {

/// A node and those around it, outermost first.
using NodePath = std::vector<const Node*>;

/// Visits `root` and what it holds, function bodies included, as far as `enter` returns true.
void walk(const Tree& tree, const Node& root, const std::function<bool(const NodePath&)>& enter);

/// From the root to the smallest node that covers `span`.
NodePath path_to(const Tree& tree, Span span);

/// The logical line that holds `offset`, or the last one before it. The tree must have a line.
const LogicalLine& logical_line_at(const Tree& tree, std::uint32_t offset);

}  // namespace torchleak
