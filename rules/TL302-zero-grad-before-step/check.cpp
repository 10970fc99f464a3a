#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

/// The last backward before `place` that fills the optimizer's gradients.
const Backward* last_backward(const Facts& facts, const Value& optimizer, const Place& place) {
  const auto earlier = between(facts.backwards(), 0, place.time);
  for (auto backward = earlier.end(); backward != earlier.begin();) {
    if (can_follow((--backward)->place, place) && facts.gradients.feeds(*backward, optimizer) != Answer::No)
      return &*backward;
  }
  return nullptr;
}

bool wipes(const Facts& facts, const Event& clear, const Event& step) {
  // Clearing one part of a model, so that only the rest learns, is a technique.
  return clear.detail == nullptr && clear.place.node->kind == Syntax::Call &&
         facts.gradients.clears_all_of(*clear.subject, *step.subject);
}

bool is_stepped_between(const Facts& facts, const Value& optimizer, Time from, Time to) {
  return std::ranges::any_of(between(facts.events(Effect::Step), from, to), [&](const Event& step) {
    return facts.gradients.updates(optimizer, *step.subject) != Answer::No;
  });
}

/// backward, zero_grad, step.
bool empties_the_step(const Facts& facts, const Event& clear, const Event& step, const Backward& backward) {
  const bool is_refilled = !between(facts.backwards(), clear.place.time, step.place.time).empty() ||
                           facts.escapes.may_differentiate(clear.place.time, step.place.time);
  return !is_refilled && runs_within(backward.place, in_common_frame(step.place, backward.place).context) &&
         can_follow(backward.place, clear.place) && implies(step.place.guard, clear.place.guard) &&
         loop_around(clear.place) == loop_around(step.place) &&
         !is_stepped_between(facts, *step.subject, backward.place.time, clear.place.time) &&
         facts.escapes.escape_of(*step.subject, Act::Differentiates, backward.place.time, step.place) ==
             nullptr &&
         !facts.gradients.touches_gradients(clear.place.time, step.place.time);
}

/// Each micro-batch clears, and only some are followed by a step.
bool interrupts_accumulation(const Facts& facts, const Event& clear, const Event& step,
                             const Backward& backward) {
  const Loop* loop = loop_around(clear.place);
  if (loop == nullptr || loop != loop_around(backward.place) ||
      !implies(backward.place.guard, clear.place.guard))
    return false;
  if (facts.gradients.feeds(backward, *step.subject) == Answer::Unknown &&
      std::ranges::any_of(facts.events(Effect::Step), [&](const Event& other) {
        return loop->spans(other.place.time) && other.subject->has(Mark::Optimizer) &&
               &other.subject->identity() != &step.subject->identity();
      })) {
    return false;
  }
  const bool is_in_accumulate_block =
      std::ranges::any_of(facts.events(Effect::Accumulate), [&](const Event& block) {
        return block.place.context == clear.place.context &&
               block.place.statement->span.contains(clear.place.node->span);
      });
  if (is_in_accumulate_block) return clear.place.time < backward.place.time && loop->spans(step.place.time);
  if (!loop->spans(step.place.time)) {
    return loop_around(step.place) == loop_around(loop->place) && loop_around(step.place) != nullptr &&
           clear.place.time < backward.place.time &&
           !is_stepped_between(facts, *step.subject, loop->place.time, loop->end) &&
           !facts.gradients.touches_gradients(loop->place.time, step.place.time) &&
           step.subject->has(Mark::Optimizer);
  }
  const auto steps_every_time = [&](const Event& other) {
    return loop->spans(other.place.time) && other.place.node != step.place.node &&
           facts.gradients.feeds(backward, *other.subject) != Answer::No &&
           implies(backward.place.guard, other.place.guard);
  };
  return std::ranges::none_of(facts.events(Effect::Step), steps_every_time) &&
         std::ranges::any_of(Loops::conditions_within(step.place, *loop), [&](const Guard* guard) {
           return Loops::is_periodic(*guard->condition) &&
                  truth(*guard->condition, backward.place.guard) != guard->holds;
         });
}

std::optional<Fix> move_after(const Place& clear, const Place& step) {
  if (clear.context->frame != step.context->frame || clear.statement->kind != Syntax::Expression)
    return std::nullopt;
  Editor editor(clear.file());
  return editor.remove(*clear.statement)
      .insert_after(*step.statement, editor.text(*clear.statement))
      .fix(Safety::Unsafe, "move it to just after the step");
}

void find_zero_grad_before_step(const Facts& facts, Reporter& out) {
  for (const Event& step : facts.events(Effect::Step)) {
    const Backward* backward =
        step.detail == nullptr ? last_backward(facts, *step.subject, step.place) : nullptr;
    if (backward == nullptr) continue;
    const Loop* loop = loop_around(backward->place);
    const bool may_accumulate =
        loop != nullptr &&
        (!facts.events(Effect::Accumulate).empty() || !loop->spans(step.place.time) ||
         std::ranges::any_of(Loops::conditions_within(step.place, *loop),
                             [](const Guard* guard) { return Loops::is_periodic(*guard->condition); }));
    const Time since = may_accumulate ? loop->place.time : backward->place.time;
    for (const Event& clear : between(facts.events(Effect::Clear), since, step.place.time)) {
      if (!can_follow(clear.place, step.place) || !wipes(facts, clear, step)) continue;
      const bool is_emptied = empties_the_step(facts, clear, step, *backward);
      if (!is_emptied && (clear.place.context != backward->place.context ||
                          !interrupts_accumulation(facts, clear, step, *backward)))
        continue;
      out.report(clear.place, expression_at(clear.place), Severity::Error,
                 is_emptied ? "gradients are cleared before the step that should apply them"
                            : "gradients are cleared in the middle of their accumulation")
          .note(expression_at(backward->place), "they are computed here")
          .note(expression_at(step.place),
                is_emptied ? "this step finds none" : "this step sees only the last batch")
          .costs(is_emptied ? "nothing is learned, and no error is raised"
                            : "the other batches of each step are thrown away")
          .instead("move it to just after the step")
          .offers(move_after(clear.place, step.place));
    }
  }
}

}  // namespace

extern const Check zero_grad_before_step{.summary = "Gradients are cleared before they are applied",
                                         .severity = Severity::Error,
                                         .run = find_zero_grad_before_step};

}  // namespace torchleak::rules
