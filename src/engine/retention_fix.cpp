#include "engine/retention_fix.hpp"

#include <algorithm>

#include "engine/editor.hpp"
#include "engine/number_uses.hpp"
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

/// Picks out the expressions through which tensors enter a storing statement.
class StoredOperands {
 public:
  StoredOperands(const Facts& facts, const Place& place, FunctionRef<bool(const Value&)> is_wanted)
      : facts_(facts), tree_(place.file().tree()), holder_(holder_in(*place.node)), is_wanted_(is_wanted) {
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

  std::vector<const Node*> nodes;
  /// Whether all of them are tensors.
  Answer are_tensors = Answer::Yes;

 private:
  bool mentions_holder(const Node& node) const {
    bool found = false;
    walk(tree_, node, [&](const NodePath& path) { return !(found = found || is_holder(*path.back())); });
    return found;
  }

  bool is_holder(const Node& node) const {
    if (holder_ == nullptr) return false;
    const Node& container = holder_->kind == Syntax::Subscript ? (*holder_)[0] : *holder_;
    const auto is_same = [&](const Node& other) {
      return node.kind == other.kind && tree_.code(node.span) == tree_.code(other.span);
    };
    // `totals.get(key, 0)` reads the entry that is being replaced.
    const bool reads_entry = node.kind == Syntax::Call && node[0].kind == Syntax::Attribute &&
                             node[0].text == "get" &&
                             tree_.code(node[0][0].span) == tree_.code(container.span);
    return is_same(*holder_) || reads_entry;
  }

  void add(const Node& node) {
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
    if (std::ranges::none_of(facts_.values_of(node), [&](const Value* value) { return is_wanted_(*value); }))
      return;
    const bool takes_method = node.kind == Syntax::Name || node.kind == Syntax::Attribute ||
                              node.kind == Syntax::Subscript || node.kind == Syntax::Call;
    are_tensors = std::min(are_tensors, takes_method ? facts_.is_tensor(node) : Answer::No);
    nodes.push_back(&node);
  }

  const Facts& facts_;
  const Tree& tree_;
  const Node* holder_;
  FunctionRef<bool(const Value&)> is_wanted_;
};

bool is_result_used(const Place& place) {
  return place.node->kind == Syntax::Call &&
         (place.statement->kind != Syntax::Expression || place.statement->children[0] != place.node);
}

/// `value *= 2` in a helper changes the caller's loss, and with it the gradients.
bool may_change_its_argument(const Retention& retention) {
  bool changes = false;
  for (const Place& level : call_stack(retention.write->place)) {
    const Function* helper = level.context->function;
    if (level.node == retention.place.node || helper == nullptr) break;
    walk(level.file().tree(), *helper, [&](const NodePath& path) {
      changes =
          changes || (path.back()->kind == Syntax::AugAssign && (*path.back())[0].kind == Syntax::Name &&
                      std::ranges::count(helper->children, (*path.back())[0].text, &Node::text) > 0);
      return !changes;
    });
  }
  return changes;
}

/// Whether a backward that comes after the statement could get at an operand through what the statement
/// stored.
bool may_feed_a_backward(const Facts& facts, const Retention& retention, const Node& operand) {
  const Write& write = *retention.write;
  const bool stores_directly = write.place.node == retention.place.node;
  const Value& holder = write.cell->slot == Slot::Attribute ? *write.value : *write.cell->owner;
  return std::ranges::any_of(facts.values_of(operand), [&](const Value* value) {
    const Backward* backward = facts.of(*value).last_backward;
    const bool is_this_pass =
        value->place.time > retention.loop->second_pass && value->place.time < write.place.time;
    if (backward == nullptr || !is_this_pass || backward->place.time < retention.place.time) return false;
    // What the statement itself makes, or hands back, has no other way to that backward.
    if (!is_reference(operand) || value->place.statement == retention.place.statement ||
        is_result_used(retention.place))
      return true;
    if (stores_directly)
      return facts.is_evaluated_between(holder, write.place.time + 1, backward->place.time);
    // A helper may run that backward, or keep the tensor for it. Not so when the caller's own name is what it
    // runs on.
    const Node& call = *backward->place.node;
    return backward->place.context->frame != retention.place.context->frame || call.kind != Syntax::Call ||
           call[0].kind != Syntax::Attribute || call[0][0].kind != Syntax::Name || backward->loss != value ||
           call[0][0].text != operand.text || value->has(Mark::Mutated) || may_change_its_argument(retention);
  });
}

/// The name or attribute, among an assignment's targets, that a write went to.
const Node* written_target(const Tree& tree, const Write& write) {
  const Node* found = nullptr;
  if (write.place.statement->kind != Syntax::Assign || write.cell->slot != Slot::Attribute) return nullptr;
  walk(tree, (*write.place.statement)[1], [&](const NodePath& path) {
    if (is_reference(*path.back()) && path.back()->text == write.cell->key) found = path.back();
    return path.back()->kind == Syntax::Tuple;
  });
  return found;
}

}  // namespace

std::optional<Fix> cut_stored_graph(const Facts& facts, const Retention& retention) {
  const Place& place = retention.place;
  const auto is_attached = [&](const Value& value) { return facts.of(value).graph == Graph::Attached; };
  const StoredOperands operands(facts, place, is_attached);
  if (operands.are_tensors == Answer::No) return std::nullopt;
  // Detaching what a backward is about to use would stop the training.
  if (std::ranges::any_of(operands.nodes,
                          [&](const Node* node) { return may_feed_a_backward(facts, retention, *node); }))
    return std::nullopt;

  const bool stores_directly = retention.write->place.node == place.node;
  const bool is_safe =
      operands.are_tensors == Answer::Yes && !retention.may_be_needed && !is_result_used(place);
  const Node* holder = holder_in(*place.node);
  const auto is_number = [&](const Node* node) {
    return facts.is_one_number(*node) && std::ranges::none_of(facts.values_of(*node), [](const Value* value) {
             return value->has(Mark::Mutated);
           });
  };
  const bool as_number = stores_directly && holder != nullptr && holder->kind == Syntax::Name &&
                         std::ranges::all_of(operands.nodes, is_number) &&
                         accepts_numbers(facts, holder->text, place);
  const std::string method = as_number ? ".item()" : ".detach()";
  Editor editor(place.file());
  for (const Node* node : operands.nodes) editor.append(*node, method);
  return editor.fix(is_safe ? Safety::Safe : Safety::Unsafe, "add " + in_ticks(method));
}

std::optional<Fix> detach_between_steps(const Facts& facts, const Retention& state) {
  const Write& write = *state.write;
  const Node* target = written_target(write.place.file().tree(), write);
  if (target == nullptr) return std::nullopt;
  Editor editor(write.place.file());
  const std::string name = editor.text(*target);
  // A part of a recurrent layer's result is a tuple for an LSTM.
  const Value& source =
      write.value->op == Op::View && write.value->base != nullptr ? *write.value->base : *write.value;
  const bool is_tensor = source.kind == Kind::Tensor && source.op != Op::Element &&
                         (&source == write.value || source.op != Op::Layer);
  const std::string detached = name + ".detach()";
  const std::string each_detached = "tuple(part.detach() for part in " + name + ")";
  const std::string line = name + " = " +
                           (is_tensor ? detached
                            : write.value->has(Mark::Tuple)
                                ? each_detached
                                : each_detached + " if isinstance(" + name + ", tuple) else " + detached);
  // This step's own backward may still need it, so it is cut at the end of the pass.
  const Loop& loop = *state.loop;
  const bool is_in_loop_body =
      !loop.is_driver && write.place.context->loop == &loop && loop.place.node->kind >= Syntax::Block;
  if (is_in_loop_body) {
    const Node& body = (*loop.place.node)[loop.place.node->kind == Syntax::For ? 2 : 1];
    if (write.place.guard != loop.place.guard || body.children.back()->kind == Syntax::Block)
      return std::nullopt;
    editor.insert_after(*body.children.back(), line);
  } else {
    if (facts.of(*write.value).last_backward != nullptr) return std::nullopt;
    editor.insert_after(*write.place.statement, line);
  }
  return editor.fix(Safety::Unsafe, "detach " + in_ticks(name) + " between steps");
}

std::optional<Fix> move_stored_to_host(const Facts& facts, const Place& place) {
  const auto is_on_device = [&](const Value& value) {
    return value.device >= Device::Chosen && facts.of(value).size == Size::Large;
  };
  const StoredOperands operands(facts, place, is_on_device);
  // `cat` cannot join a host tensor to the first one, which another statement put there.
  const bool joins = place.node->kind == Syntax::Assign && (*place.node)[1].kind != Syntax::Subscript;
  if (operands.are_tensors == Answer::No || joins) return std::nullopt;
  Editor editor(place.file());
  for (const Node* node : operands.nodes) editor.append(*node, ".cpu()");
  return editor.fix(Safety::Unsafe, "add `.cpu()`");
}

}  // namespace torchleak
