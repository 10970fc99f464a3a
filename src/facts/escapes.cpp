// What code that we did not run may have done.
#include <algorithm>

#include "facts/effort.hpp"
#include "facts/facts.hpp"
#include "source/text.hpp"

namespace torchleak {

/// A library clears gradients only if it could be the training step, or is named for clearing.
bool Facts::may_do(const Escape& escape, Act act, const Value& object) const {
  if (escape.may.has(act)) return true;
  if (act != Act::Clears || !escape.may.has(Act::SwitchesMode) || !escape.may.has(Act::Differentiates))
    return false;
  if (escape.call == nullptr) return true;
  const Value& callee = *escape.call->base;
  const std::string name = lower_case(
      callee.kind == Kind::Function ? callee.syntax->text : callee.text.substr(callee.text.rfind('.') + 1));
  // What is handed nothing has no loss to take a step with.
  const bool may_step = !escape.call->inputs.empty() && contains_any(name, {"step", "backward", "optimi"});
  if (name.empty() || may_step || contains_any(name, {"zero", "clear", "reset"})) return true;
  if (callee.op == Op::Attribute && &callee.base->identity() == &object.identity() &&
      object.has(Mark::Optimizer))
    return true;
  return std::ranges::any_of(std::span(escape.values).first(escape.handed), [&](const Value* value) {
    return value->has(Mark::Loader) ||
           (of(*value).last_backward != nullptr && of(*value).last_backward->loss == value);
  });
}

bool Facts::may_differentiate(Time from, Time to) const {
  return std::ranges::any_of(between(trace_.escapes, from, to), [&](const Escape& escape) {
    return escape.through != Escape::Through::Result && escape.may.has(Act::Differentiates) &&
           (escape.call == nullptr || !graphs_.is_computation(*escape.call));
  });
}

const Escape* Facts::handing_out(const Write& store, const Loop& loop) const {
  const Value& self = store.cell->owner->identity();
  const auto is_named_by_project = [&] { return static_cast<bool>(reset_elsewhere(store)); };
  const auto [known, is_new] = handed_out_.try_emplace({&loop, &self});
  if (!is_new) return known->second;
  const auto is_at_hand = [&](const Value* value) {
    const Value* given = &value->identity();
    // Only the project's own code knows the name of an attribute that the project made.
    const bool is_private =
        self.kind == Kind::Object && given->kind == Kind::Object && given->base != nullptr;
    for (const Holder* holder = self.holders; holder != nullptr; holder = holder->next) {
      if (holder->value == given) return !is_private || is_named_by_project();
    }
    return given == &self || (self.kind == Kind::Unknown && given == self.base) ||
           (given->kind == Kind::Choice && is_part_of(self, *given));
  };
  for (const Escape& escape : during(trace_.escapes, loop)) {
    if (escape.through == Escape::Through::Result || !escape.may.has(Act::Empties) ||
        (escape.call != nullptr && graphs_.is_computation(*escape.call)))
      continue;
    if (std::ranges::any_of(std::span(escape.values).first(escape.handed), is_at_hand))
      return known->second = &escape;
  }
  return nullptr;
}

const Escape* Facts::escape_of(const Value& object, Act act, Time from, const Place& until) const {
  for (const Escape& escape : between(trace_.escapes, from, until.time)) {
    Effort::spend();
    if (escape.through == Escape::Through::Result || !may_do(escape, act, object) ||
        !can_follow(escape.place, until))
      continue;
    if (escape.through == Escape::Through::UnreadCode) return &escape;
    Effort::spend(escape.values.size());
    const Value* call = escape.call;
    // An inherited context manager sets precision or parallelism; it does not clear.
    if (act == Act::Clears && call != nullptr && call->has(Mark::Entered) &&
        call->base->op == Op::Attribute && call->base->base->kind == Kind::Object)
      continue;
    // Calling a module, or computing a loss with one of its methods, leaves it as it was.
    const Value* callee =
        call != nullptr && graphs_.is_computation(*call) ? &call->base->identity() : nullptr;
    for (const Value* value : escape.values) {
      if (callee != nullptr && (of(*call).last_backward != nullptr ||
                                (callee->op == Op::Attribute && is_part_of(*value, *callee->base))))
        continue;
      if (value->kind == Kind::Tensor || value->kind == Kind::Contents || value->op == Op::Weights) continue;
      if (is_part_of(object, *value) &&
          (value->op != Op::Element || &value->identity() == &object.identity() || value->has(Mark::Module)))
        return &escape;
      if (value->has(Mark::Module) && is_part_of(*value, object)) return &escape;
    }
  }
  return nullptr;
}

}  // namespace torchleak
