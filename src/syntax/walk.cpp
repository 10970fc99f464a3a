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

/// In a long block, only the statement that covers the span, if a search by position finds one.
Nodes children_near(const Node& node, Span span) {
  constexpr std::size_t kLong = 64;
  if (node.kind != Syntax::Block || node.children.size() < kLong) return node.children;
  const auto after = std::ranges::upper_bound(node.children, span.begin, {},
                                              [](const Node* child) { return child->span.begin; });
  return after != node.children.begin() && after[-1]->span.contains(span) ? Nodes(after - 1, after)
                                                                          : node.children;
}

void descend(const Tree& tree, const Node& node, Span span, NodePath& path, NodePath& deepest) {
  // An `elif` chain reaches past the clause that it hangs from.
  const bool may_reach_further = node.kind == Syntax::Block || node.kind == Syntax::If;
  const bool covers = node.span.contains(span);
  if (!covers && !(may_reach_further && node.span.begin <= span.begin)) return;
  path.push_back(&node);
  if (covers && path.size() > deepest.size()) deepest = path;
  for (const Node* child : children_near(node, span)) {
    if (child != nullptr) descend(tree, *child, span, path, deepest);
  }
  if (node.kind == Syntax::Def || node.kind == Syntax::Lambda)
    descend(tree, tree.body(as_function(node)), span, path, deepest);
  path.pop_back();
}

}  // namespace

void walk(const Tree& tree, const Node& root, const std::function<bool(const NodePath&)>& enter) {
  NodePath path;
  visit(tree, root, path, enter);
}

bool are_alike(const Node& a, const Node& b) {
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(a.children, b.children, [](const Node* left, const Node* right) {
           return left == nullptr || right == nullptr ? left == right : are_alike(*left, *right);
         });
}

bool holds_any(const Node& root, const std::function<bool(const Node&)>& test) {
  return test(root) || std::ranges::any_of(root.children, [&](const Node* child) {
           return child != nullptr && holds_any(*child, test);
         });
}

bool holds_call(const Node& root, std::initializer_list<std::string_view> names) {
  return holds_any(root, [&](const Node& node) {
    return node.kind == Syntax::Call && std::ranges::find(names, node[0].text) != names.end();
  });
}

NodePath path_to(const Tree& tree, Span span) {
  NodePath path;
  NodePath deepest;
  descend(tree, tree.root(), span, path, deepest);
  return deepest;
}

const LogicalLine& logical_line_at(const Tree& tree, std::uint32_t offset) {
  const std::vector<LogicalLine>& lines = tree.outline().lines;
  const auto after =
      std::ranges::upper_bound(lines, offset, {}, [](const LogicalLine& line) { return line.span.begin; });
  return after == lines.begin() ? lines.front() : *(after - 1);
}

}  // namespace torchleak
