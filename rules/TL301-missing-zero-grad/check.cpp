#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"
#include "source/text.hpp"

namespace torchleak::rules {
namespace {

/// The last backward before the step whose gradients it applies.
const Backward* backward_before(const Facts& facts, const Event& step, const Loop& loop) {
  const Backward* found = nullptr;
  for (const Backward& backward : between(facts.backwards(), loop.place.time, step.place.time)) {
    if (!can_follow(backward.place, step.place)) continue;
    // An engine that runs both the backward and the step also clears.
    if (backward.runner != nullptr && &backward.runner->identity() == &step.subject->identity())
      return nullptr;
    if (facts.feeds(backward, *step.subject) != Answer::No) found = &backward;
  }
  return found;
}

bool steps_again(const Facts& facts, const Event& step, const Loop& loop) {
  return std::ranges::any_of(
      between(facts.events(Effect::Step), loop.second_pass, loop.end),
      [&](const Event& other) { return &other.subject->identity() == &step.subject->identity(); });
}

void find_missing_zero_grad(const Facts& facts, Reporter& out) {
  for (const Event& step : facts.events(Effect::Step)) {
    const Loop* loop = loop_around(step.place);
    if (loop == nullptr || !loop->in_first_pass(step.place.time) ||
        (loop->is_driver && loop->iterable == nullptr))
      continue;
    if (!facts.trains(*loop) || facts.may_clear(*loop, *step.subject)) continue;
    const Backward* backward = backward_before(facts, step, *loop);
    if (backward == nullptr || !steps_again(facts, step, *loop)) continue;
    // An unknown `step()` may be a scheduler's, beside an optimizer that clears in its own way.
    if (!step.subject->has(Mark::Optimizer) && !loop->is_driver &&
        contains(loop->place.file().tree().code(loop->place.node->span), "zero_grad="))
      continue;

    const std::string optimizer = step.place.node->children.size() == 2 && step.detail == nullptr
                                      ? spelling(step.place.file(), (*step.place.node)[1])
                                      : subject_at(step.place);
    // A wrapper that is handed the loss only stands for `backward`.
    const Place place = in_common_frame(backward->place, backward->loss->place);
    Finding& finding =
        out.report(place, expression_at(backward->loss->op == Op::Parameter ? backward->place : place),
                   Severity::Error, "gradients add up across steps because nothing clears them");
    note_loop(finding, *loop, step.place);
    finding.note(expression_at(step.place), "the sum of all steps so far is applied here")
        .costs("training is wrong; memory does not grow")
        .instead("call " + in_ticks(optimizer + ".zero_grad()") + " after each step");
    const Node* stepped = stepped_optimizer(step);
    // A closure may run several times in one step, and has to clear by itself.
    if (stepped == nullptr || step.detail != nullptr || &step.place.file() != finding.site.file) continue;
    Editor editor(step.place.file());
    finding.offers(editor.insert_after(*step.place.statement, editor.text(*stepped) + ".zero_grad()")
                       .fix(Safety::Unsafe, "clear the gradients after the step"));
  }
}

}  // namespace

extern const Check missing_zero_grad{.summary = "Gradients are never cleared between steps",
                                     .severity = Severity::Error,
                                     .run = find_missing_zero_grad};

}  // namespace torchleak::rules
