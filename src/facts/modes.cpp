#include <algorithm>

#include "facts/effort.hpp"
#include "facts/facts.hpp"

namespace torchleak {
namespace {

bool is_within_marked(const Value& module, Mark mark, int depth = 0) {
  if (module.has(mark)) return true;
  return depth < 16 && module.holders != nullptr && is_within_marked(*module.holders->value, mark, depth + 1);
}

}  // namespace

Mode Facts::mode_of(const Value& module, const Place& place) const {
  const Value& self = module.identity();
  const Entry& entry = *place.context->entry;
  Mode mode;
  std::optional<bool> agreed;
  const auto agrees = [&](std::optional<bool> training) {
    if (!training || (agreed && agreed != training)) return false;
    agreed = training;
    return true;
  };
  const auto settled_at = [&](Time time) {
    mode.is_training = *agreed ? Answer::Yes : Answer::No;
    mode.is_local = time >= entry.begin && !escapes(self, time, place);
    return mode;
  };

  const auto changes = between(events(Effect::Train), 0, place.time);
  for (auto change = std::reverse_iterator(changes.end()); change.base() != changes.begin(); ++change) {
    if (!can_follow(change->place, place)) continue;
    if (self.kind == Kind::Object && change->place.time < self.place.time) break;
    const bool is_whole = is_part_of(self, *change->subject);
    if (!is_whole && !is_part_of(*change->subject, self)) continue;
    if (mode.set_by == nullptr) mode.set_by = &*change;
    if (!agrees(truth(*change->detail, place.guard))) return {.set_by = mode.set_by};
    if (is_whole && implies(place.guard, change->place.guard)) return settled_at(change->place.time);
  }
  const bool starts_in_eval = is_within_marked(self, Mark::StartsInEval);
  if (self.kind != Kind::Object || self.has(Mark::Copied) || !agrees(!starts_in_eval))
    return {.set_by = mode.set_by};
  return settled_at(self.place.time);
}

bool Facts::is_handed_out(const Value& container, const Loop& loop) const {
  const Value& self = container.identity();
  const auto [known, is_new] = is_handed_out_.try_emplace({&loop, &self});
  if (!is_new) return known->second;
  const auto is_at_hand = [&](const Value* value) {
    const Value* given = &value->identity();
    for (const Holder* holder = self.holders; holder != nullptr; holder = holder->next) {
      if (holder->value == given) return true;
    }
    return given == &self || (self.kind == Kind::Unknown && given == self.base) ||
           (given->kind == Kind::Choice && is_part_of(self, *given));
  };
  return known->second = std::ranges::any_of(during(trace_.escapes, loop), [&](const Escape& escape) {
           if (escape.through == Escape::Through::Result ||
               (escape.call != nullptr && graphs_.is_computation(*escape.call)))
             return false;
           return std::ranges::any_of(std::span(escape.values).first(escape.handed), is_at_hand);
         });
}

bool Facts::escapes(const Value& object, Time from, const Place& until, bool counting_managers) const {
  const auto first = std::ranges::upper_bound(trace_.escapes, from, {},
                                              [](const Escape& escape) { return escape.place.time; });
  for (auto escape = first; escape != trace_.escapes.end() && escape->place.time < until.time; ++escape) {
    Effort::spend(escape->values.size());
    if (escape->through == Escape::Through::Result || !can_follow(escape->place, until)) continue;
    if (escape->through == Escape::Through::UnreadCode) return true;
    const Value* call = escape->call;
    if (!counting_managers && call != nullptr && call->has(Mark::Entered) &&
        call->base->op == Op::Attribute && call->base->base->kind == Kind::Object)
      continue;
    // Calling a module, or computing a loss with one of its methods, leaves it as it was.
    const Value* callee =
        call != nullptr && graphs_.is_computation(*call) ? &call->base->identity() : nullptr;
    for (const Value* value : escape->values) {
      if (callee != nullptr && (of(*call).last_backward != nullptr ||
                                (callee->op == Op::Attribute && is_part_of(*value, *callee->base))))
        continue;
      if (value->kind == Kind::Tensor || value->kind == Kind::Contents || value->op == Op::Weights) continue;
      if (is_part_of(object, *value) &&
          (value->op != Op::Element || &value->identity() == &object.identity() || value->has(Mark::Module)))
        return true;
      if (value->has(Mark::Module) && is_part_of(*value, object)) return true;
    }
  }
  return false;
}

}  // namespace torchleak
