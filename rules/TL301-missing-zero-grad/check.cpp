#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"
#include "syntax/walk.hpp"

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
    if (facts.gradients.feeds(backward, *step.subject) != Answer::No) found = &backward;
  }
  return found;
}

bool steps_again(const Facts& facts, const Event& step, const Loop& loop) {
  return std::ranges::any_of(
      between(facts.events(Effect::Step), loop.second_pass, loop.end),
      [&](const Event& other) { return &other.subject->identity() == &step.subject->identity(); });
}

Excuse may_start_afresh(const Facts& facts, const Event& step, const Loop& loop) {
  if (const Excuse clear = facts.gradients.may_clear(loop, *step.subject)) return clear;
  if (!steps_again(facts, step, loop)) return {step.place, "is not seen to run again on the same optimizer"};
  // An unknown `step()` may be a scheduler's, beside an optimizer that clears in its own way.
  const auto asks_to_clear = [](const Node& node) {
    return node.kind == Syntax::Keyword && node.text == "zero_grad";
  };
  if (!step.subject->has(Mark::Optimizer) && !loop.is_driver && holds_any(*loop.place.node, asks_to_clear))
    return "a call in the loop is asked to clear the gradients";
  return {};
}

void find_missing_zero_grad(const Facts& facts, Reporter& out) {
  for (const Event& step : facts.events(Effect::Step)) {
    const Loop* loop = loop_around(step.place);
    if (loop == nullptr && out.excuses(step.place, "no loop is seen to repeat the step")) continue;
    if (!loop->in_first_pass(step.place.time) ||
        (loop->is_driver && loop->iterable == nullptr && !loop->is_assumed()))
      continue;
    const Backward* backward = backward_before(facts, step, *loop);
    if (backward == nullptr &&
        out.excuses(step.place, "no backward in the loop is seen to fill this optimizer's gradients"))
      continue;
    if (out.excuses(backward->place, may_start_afresh(facts, step, *loop))) continue;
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
