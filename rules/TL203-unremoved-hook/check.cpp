#include <algorithm>

#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

/// The module that a hook's target is certainly a part of, whichever pass of the loop this is.
const Value* lasting_owner(const Facts& facts, const Value& target, const Loop& loop) {
  const Value* owner = &target.identity();
  while (owner->place.time > loop.place.time) {
    const bool is_child = owner->op == Op::Attribute || owner->op == Op::Item || owner->op == Op::Element ||
                          owner->op == Op::Children;
    if (!is_child || owner->base == nullptr) return nullptr;
    // A loop over the layers hooks each one once.
    if (facts.loops.varies_with(*owner, loop) ||
        (owner->op == Op::Element && loop_around(owner->place) == &loop))
      return nullptr;
    owner = &owner->base->identity();
  }
  return std::ranges::find(loop.elements, owner) == loop.elements.end() && owner->kind != Kind::Choice
             ? owner
             : nullptr;
}

/// A test of some flag is how a hook is registered just once.
bool is_registered_once(const Event& hook, const Loop& loop) {
  return std::ranges::any_of(Loops::conditions_within(hook.place, loop), [&](const Guard* guard) {
    const Value& condition = *guard->condition;
    const bool picks_layers = (condition.op == Op::TypeTest && guard->holds) ||
                              (loop_around(condition.place) != &loop && loop.spans(condition.place.time));
    return !picks_layers && !Loops::is_periodic(condition);
  });
}

const Loop* loop_that_repeats(const Facts& facts, const Event& hook) {
  const std::vector<Event>& hooks = facts.events(Effect::Hook);
  for (const Loop* loop = loop_around(hook.place); loop != nullptr; loop = loop_around(loop->place)) {
    if (!loop->in_first_pass(hook.place.time) ||
        !(loop->is_driver || facts.loops.runs_network(*loop) || facts.loops.trains(*loop)))
      continue;
    const Value* owner = lasting_owner(facts, *hook.subject, *loop);
    const auto again = std::ranges::find_if(hooks, [&](const Event& other) {
      return other.place.path() == hook.place.path() && loop->spans(other.place.time) &&
             other.place.time > loop->second_pass;
    });
    if (owner != nullptr && again != hooks.end() && lasting_owner(facts, *again->subject, *loop) == owner &&
        !is_registered_once(*again, *loop))
      return loop;
  }
  return nullptr;
}

/// A package's function that hooks the model it is given, and drops the handle, leaves its users no way back.
bool hooks_callers_model_for_good(const Event& hook) {
  if (!hook.result->has(Mark::Discarded) || !hook.place.file().is_in_package()) return false;
  const Context* outermost = nullptr;
  for (const Place& place : call_stack(hook.place)) {
    if (&place.file() == &hook.place.file() && place.context->function != nullptr)
      outermost = place.context->frame;
  }
  if (outermost == nullptr || (outermost->self != nullptr && outermost->self->has(Mark::Module)))
    return false;
  const Value* target = &hook.subject->identity();
  while (target->place.time > outermost->site.time &&
         (target->kind == Kind::Choice || (target->kind == Kind::Unknown && target->base != nullptr))) {
    const bool comes_from_input =
        target->kind == Kind::Choice || (target->op == Op::Call && !target->inputs.empty());
    target = &(comes_from_input ? target->inputs[0] : target->base)->identity();
  }
  return target->place.time < outermost->site.time &&
         (target->kind != Kind::Object || target->base == nullptr || target->has(Mark::Module));
}

void find_unremoved_hook(const Facts& facts, Reporter& out) {
  for (const Event& hook : facts.events(Effect::Hook)) {
    const Loop* loop = loop_that_repeats(facts, hook);
    const bool piles_up =
        loop != nullptr || (hooks_callers_model_for_good(hook) && !facts.hooks.is_part_of_setup(hook));
    if (out.excuses(hook.place, piles_up ? facts.hooks.may_be_removed(hook)
                                         : "no loop is seen to register it again on the same module"))
      continue;
    Finding& finding = out.report(
        hook.place, expression_at(hook.place), loop != nullptr ? Severity::Warning : Severity::Note,
        loop != nullptr
            ? "this hook is registered on the same module again and again, and never removed"
            : "each call adds a hook to the caller's model, and the handle that could remove it is dropped");
    if (loop != nullptr) note_loop(finding, *loop, hook.place);
    finding.costs("every earlier hook stays alive and runs again on each call")
        .instead("register it once, or keep the handle and call its `.remove()`");
  }
}

}  // namespace

extern const Check unremoved_hook{.summary = "A module hook is registered repeatedly and not removed",
                                  .run = find_unremoved_hook};

}  // namespace torchleak::rules
