#include "facts/stored_operands.hpp"

#include <algorithm>

#include "source/text.hpp"
#include "syntax/walk.hpp"

namespace torchleak {
namespace {

/// What a statement adds to, as far as its own text says: `total` in `total = total + x` and
/// `total.append(x)`.
const Node* holder_in(const Node& node) {
  if (node.kind == Syntax::AugAssign) return node.children[0];
  if (node.kind == Syntax::Assign) return node.children[1];
  return node.kind == Syntax::Call && node[0].kind == Syntax::Attribute ? node[0].children[0] : nullptr;
}

}  // namespace

StoredOperands::StoredOperands(const Expressions& expressions, const Place& place,
                               absl::FunctionRef<bool(const Value&)> is_wanted)
    : expressions_(expressions),
      tree_(place.file().tree()),
      holder_(holder_in(*place.node)),
      is_wanted_(is_wanted) {
  const Node& node = *place.node;
  // Our tree does not show `await`, after which a method would bind to the wrong thing.
  if (find_word(tree_.code(node.span), "await") != std::string_view::npos) return;
  // In `kept[i] = out = net(x)` and `out, kept[i] = ...` the other target would lose its graph too.
  if (node.kind == Syntax::Assign && (node.children.size() > 2 || node[1].kind == Syntax::Tuple)) return;
  if (node.kind == Syntax::Call) {
    for (const Node* argument : node.children.subspan(1)) add(*argument);
  } else if (node.kind == Syntax::AugAssign || node.kind == Syntax::Assign ||
             node.kind == Syntax::Comprehension) {
    add(node[node.kind == Syntax::AugAssign ? 1 : 0]);
  }
}

bool StoredOperands::mentions_holder(const Node& node) const {
  bool found = false;
  walk(tree_, node, [&](const NodePath& path) { return !(found = found || is_holder(*path.back())); });
  return found;
}

bool StoredOperands::is_holder(const Node& node) const {
  if (holder_ == nullptr) return false;
  const Node& container = holder_->kind == Syntax::Subscript ? (*holder_)[0] : *holder_;
  const auto is_same = [&](const Node& other) { return are_alike(node, other); };
  // `totals.get(key, 0)` reads the entry that is being replaced.
  const bool reads_entry = node.kind == Syntax::Call && node[0].kind == Syntax::Attribute &&
                           node[0].text == "get" && are_alike(node[0][0], container);
  return is_same(*holder_) || reads_entry;
}

void StoredOperands::add(const Node& node) {
  if (is_holder(node)) return;
  switch (node.kind) {
    case Syntax::Conditional: add(node[1]); return add(node[2]);
    case Syntax::Comprehension: return add(node[0]);
    case Syntax::Pair: return add(node[1]);
    case Syntax::Tuple:
    case Syntax::List:
    case Syntax::Dict:
    case Syntax::Keyword:
    case Syntax::Binary:
    case Syntax::Unary:
      for (const Node* child : node.children) add(*child);
      return;
    default: break;
  }
  if (node.kind == Syntax::Call && mentions_holder(node)) {
    if (mentions_holder(node[0]) && !is_holder(node[0][0])) are_tensors = Answer::No;
    for (const Node* argument : node.children.subspan(1)) add(*argument);
    return;
  }
  if (std::ranges::none_of(expressions_.values_of(node),
                           [&](const Value* value) { return is_wanted_(*value); }))
    return;
  const bool takes_method = node.kind == Syntax::Name || node.kind == Syntax::Attribute ||
                            node.kind == Syntax::Subscript || node.kind == Syntax::Call;
  are_tensors = std::min(are_tensors, takes_method ? expressions_.is_tensor(node) : Answer::No);
  nodes.push_back(&node);
}

}  // namespace torchleak
