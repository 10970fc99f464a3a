#include "engine/retention_fix.hpp"

#include <algorithm>

#include "engine/editor.hpp"
#include "engine/safety.hpp"
#include "facts/stored_operands.hpp"
#include "syntax/walk.hpp"

namespace torchleak {
namespace {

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

std::optional<Fix> append_to_stored(const Retention& retention, const std::string& method) {
  Editor editor(retention.place.file());
  for (const Node* node : retention.detachment.operands) editor.append(*node, method);
  return editor.fix(Safety::Unsafe, "add " + in_ticks(method));
}

}  // namespace

std::optional<Fix> cut_stored_graph(const Retention& retention) {
  std::optional<Fix> fix = append_to_stored(retention, ".detach()");
  if (fix) decide_safety(*fix, retention.detachment.premises, retention.place.file());
  return fix;
}

std::optional<Fix> store_as_number(const Facts& facts, const Retention& retention) {
  const auto is_large = [&](const Value* value) { return facts.of(*value).size == Size::Large; };
  const auto may_be_one_number = [&](const Node* operand) {
    return !std::ranges::all_of(facts.expressions.values_of(*operand), is_large) ||
           retention.shape == Growth::Sum;
  };
  if (!std::ranges::all_of(retention.detachment.operands, may_be_one_number)) return std::nullopt;
  return append_to_stored(retention, ".item()");
}

std::optional<Fix> detach_between_steps(const Facts& facts, const Retention& state) {
  const Write& write = *state.write;
  const Node* target = written_target(write.place.file().tree(), write);
  if (target == nullptr) return std::nullopt;
  Editor editor(write.place.file());
  const std::string name = editor.text(*target);
  const bool is_tensor = facts.expressions.is_tensor(*write.value) == Answer::Yes &&
                         write.value->kind == Kind::Tensor && write.value->op != Op::Element;
  if (write.value->has(Mark::Dict)) return std::nullopt;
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
  const StoredOperands operands(facts.expressions, place, is_on_device);
  // `cat` cannot join a host tensor to the first one, which another statement put there.
  const bool joins = place.node->kind == Syntax::Assign && (*place.node)[1].kind != Syntax::Subscript;
  if (operands.are_tensors == Answer::No || joins) return std::nullopt;
  Editor editor(place.file());
  for (const Node* node : operands.nodes) editor.append(*node, ".cpu()");
  return editor.fix(Safety::Unsafe, "add `.cpu()`");
}

}  // namespace torchleak
