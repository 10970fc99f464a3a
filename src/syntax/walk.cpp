#include "syntax/walk.hpp"

#include <algorithm>

namespace torchleak {
namespace {

void visit(const Tree& tree, const Node& node, NodePath& path,
           const std::function<bool(const NodePath&)>& enter) {
  path.push_back(&node);
  if (enter(path)) {
    for (const Node* child : node.children) {
      if (child != nullptr) visit(tree, *child, path, enter);
    }
    if (node.kind == Syntax::Def || node.kind == Syntax::Lambda)
      visit(tree, tree.body(as_function(node)), path, enter);
  }
  path.pop_back();
}

}  // namespace

void walk(const Tree& tree, const Node& root, const std::function<bool(const NodePath&)>& enter) {
  NodePath path;
  visit(tree, root, path, enter);
}

NodePath path_to(const Tree& tree, Span span) {
  NodePath deepest;
  walk(tree, tree.root(), [&](const NodePath& path) {
    const Node& node = *path.back();
    // A body that is parsed later reaches past the statements around its `def`, and so does an `elif` chain.
    const bool may_reach_further = node.kind == Syntax::Block || node.kind == Syntax::Class ||
                                   (node.kind >= Syntax::If && node.kind <= Syntax::With);
    const bool covers = node.span.contains(span);
    if (covers && path.size() > deepest.size()) deepest = path;
    return covers || (may_reach_further && node.span.begin <= span.begin);
  });
  return deepest;
}

const LogicalLine& logical_line_at(const Tree& tree, std::uint32_t offset) {
  const std::vector<LogicalLine>& lines = tree.outline().lines;
  const auto after =
      std::ranges::upper_bound(lines, offset, {}, [](const LogicalLine& line) { return line.span.begin; });
  return after == lines.begin() ? lines.front() : *(after - 1);
}

}  // namespace torchleak
