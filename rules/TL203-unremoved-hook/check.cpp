#include <algorithm>

#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

/// The module that a hook's target is certainly a part of, whichever pass of the loop this is.
const Value* lasting_owner(const Facts& facts, const Value& target, const Loop& loop) {
  const Value* owner = &target.identity();
  while (owner->place.time > loop.place.time) {
    const bool is_child = owner->op == Op::Attribute || owner->op == Op::Item || owner->op == Op::Element || owner->op == Op::Children;
    if (!is_child || owner->base == nullptr) return nullptr;
    // A loop over the layers hooks each one once.
    if (facts.varies_with(*owner, loop) || (owner->op == Op::Element && loop_around(owner->place) == &loop)) return nullptr;
    owner = &owner->base->identity();
  }
  return std::ranges::find(loop.elements, owner) == loop.elements.end() && owner->kind != Kind::Choice ? owner : nullptr;
}

bool may_be_removed(const Facts& facts, const Event& hook) {
  const Value& handle = *hook.result;
  return handle.has(Mark::Removed) || (!handle.has(Mark::Discarded) && facts.mentions().has_word("remove"));
}

void check(const Facts& facts, Reporter& out) {
  const std::vector<Event>& hooks = facts.events(Effect::Hook);
  for (const Event& hook : hooks) {
    if (may_be_removed(facts, hook)) continue;
    for (const Loop* loop = loop_around(hook.place); loop != nullptr; loop = loop_around(loop->place)) {
      if (!loop->in_first_pass(hook.place.time) || !(loop->is_driver || facts.runs_network(*loop))) continue;
      const Value* owner = lasting_owner(facts, *hook.subject, *loop);
      const auto again = std::ranges::find_if(hooks, [&](const Event& other) {
        return other.place.path() == hook.place.path() && loop->spans(other.place.time) && other.place.time > loop->second_pass;
      });
      if (owner == nullptr || again == hooks.end() || lasting_owner(facts, *again->subject, *loop) != owner) continue;
      // A test of some flag is how a hook is registered just once.
      const auto is_about_state = [](const Guard* guard) { return guard->condition->op != Op::TypeTest || !guard->holds; };
      const auto in_inner_loop = [&](const Guard* guard) { return loop_around(guard->condition->place) != loop && loop->spans(guard->condition->place.time); };
      if (std::ranges::any_of(Facts::conditions_within(again->place, *loop), [&](const Guard* guard) { return is_about_state(guard) && !in_inner_loop(guard) && !Facts::is_periodic(*guard->condition); })) continue;
      if (facts.mentions().has_word("_forward_hooks")) continue;

      Finding& finding = out.report(hook.place, expression_at(hook.place), Severity::Warning, "this hook is registered on the same module again and again, and never removed");
      note_loop(finding, *loop, hook.place);
      finding.costs("every earlier hook stays alive and runs again on each call").instead("register it once, or keep the handle and call its `.remove()`");
      break;
    }
  }
}

}  // namespace

extern const Check unremoved_hook{.summary = "A module hook is registered repeatedly and not removed", .run = check};

}  // namespace torchleak::rules
