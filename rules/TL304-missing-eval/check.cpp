#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

/// The last pass that trained the module before `place`.
const Forward* trained_before(const Facts& facts, const Value& module, const Place& place) {
  const Forward* found = nullptr;
  for (const Pass& pass : facts.passes.all()) {
    if (pass.backward == nullptr || !are_related(*pass.forward->module, module)) continue;
    for (const Forward* forward : pass.repetitions) {
      if (can_follow(forward->place, place) && (found == nullptr || forward->place.time > found->place.time))
        found = forward;
    }
  }
  return found;
}

bool is_evaluation(const Facts& facts, const Pass& pass, const Forward* training) {
  const Forward& forward = *pass.forward;
  if (forward.inputs.empty()) return false;
  if (truth(*forward.autograd, nullptr) != false && (pass.is_handed_on || pass.is_shown || !pass.is_read))
    return false;
  const Loop* loop = facts.loops.step_loop_around(forward.place);
  if (loop != nullptr && facts.loops.trains(*loop)) {
    // Inside the training loop it takes a score on other data. Sampling and logging are done in train mode on
    // purpose.
    const bool is_training_batch = facts.loops.varies_with(*forward.inputs[0], *loop);
    const bool is_part_of_every_step = std::ranges::any_of(facts.backwards(), [&](const Backward& backward) {
      return loop_around(backward.place) == loop && implies(backward.place.guard, forward.place.guard);
    });
    return pass.is_scored && training != nullptr && !is_training_batch && !is_part_of_every_step &&
           !facts.forwards.is_generated(*forward.inputs[0]);
  }
  const auto steps_here = [&](const Event& step) {
    return loop_around(step.place) == loop_around(forward.place);
  };
  // A rule written by hand trains with no backward.
  if (loop != nullptr && std::ranges::any_of(during(facts.events(Effect::Step), *loop), steps_here))
    return false;
  const bool is_restored = forward.module->has(Mark::Restored);
  if (loop != nullptr)
    return pass.is_scored ||
           (!forward.result->has(Mark::Discarded) &&
            (is_restored || (training != nullptr && !facts.forwards.is_generated(*forward.inputs[0]))));
  // Timing a fresh model with autograd off is timing inference.
  if (loop_around(forward.place) != nullptr)
    return forward.place.statement->kind == Syntax::Expression &&
           (*forward.place.statement).children[0] == forward.place.node && training == nullptr;
  // One call on a model that is only trained afterwards is a check that it runs.
  const auto trains_it = [&](const Pass& other) {
    return other.backward != nullptr && are_related(*other.forward->module, *forward.module);
  };
  return pass.is_scored &&
         (training != nullptr || (is_restored && std::ranges::none_of(facts.passes.all(), trains_it)));
}

/// A loss that reads `self.training` has no Dropout or BatchNorm to go wrong.
bool only_scores_a_network(const Facts& facts, const Forward& forward) {
  const auto is_layer = [](const Value* part) { return part->has(Mark::ModeDependent); };
  return !forward.mode_dependent.empty() && std::ranges::none_of(forward.mode_dependent, is_layer) &&
         !forward.inputs.empty() && facts.forwards.comes_from_network(*forward.inputs[0]) &&
         std::ranges::any_of(facts.passes.all(), [&](const Pass& other) {
           return other.forward->module != forward.module &&
                  facts.forwards.depends_on(*forward.inputs[0], *other.forward);
         });
}

std::optional<Fix> switch_to_eval(const Facts& facts, const Forward& forward) {
  const Node* module = called_module(forward);
  if (module == nullptr || facts.passes.is_shared_with_training(forward.place)) return std::nullopt;
  const Loop* loop = forward.place.context->loop;
  const bool covers_loop = loop != nullptr && !facts.loops.trains(*loop) &&
                           forward.module->place.time < loop->place.time && module->kind != Syntax::Subscript;
  const Node& statement = covers_loop ? loop_or_statement(forward.place) : *forward.place.statement;
  // A function may be called between epochs by code that we have not seen.
  const bool may_train_again = forward.place.context->function != nullptr ||
                               std::ranges::any_of(facts.backwards(), [&](const Backward& backward) {
                                 return backward.place.time > forward.place.time;
                               });
  Editor editor(forward.place.file());
  editor.insert_before(statement, editor.text(*module) + ".eval()");
  if (may_train_again && statement.kind == Syntax::Return) return std::nullopt;
  if (may_train_again) editor.insert_after(statement, editor.text(*module) + ".train()");
  return editor.fix(Safety::Unsafe, "switch the model to eval mode for it");
}

Excuse may_be_in_the_right_mode(const Facts& facts, const Pass& pass) {
  const Forward& forward = *pass.forward;
  const bool is_opaque = forward.module->kind != Kind::Object || forward.module->has(Mark::Opaque);
  if (pass.affects_training || pass.backward != nullptr) return "it is a part of training";
  if (forward.mode_dependent.empty() && !is_opaque) return "no layer that it runs depends on the mode";
  if (!is_opaque && !forward.has_unseen_layers && !facts.forwards.has_seen_weights(forward) &&
      std::ranges::none_of(forward.mode_dependent,
                           [](const Value* part) { return part->has(Mark::ModeDependent); }))
    return "it has no weights, so it is taken for a transform";
  const auto in_training = [&](const Value* module) {
    const Mode mode = facts.modes.mode_of(*module, forward.place);
    return mode.is_training == Answer::Yes && mode.is_local;
  };
  if (!in_training(forward.module) ||
      (!is_opaque && std::ranges::none_of(forward.mode_dependent, in_training)))
    return "the model is not proved to be in training mode";
  const Event* switched = facts.modes.mode_of(*forward.module, forward.place).set_by;
  const Forward* training = trained_before(facts, *forward.module, forward.place);
  // Monte Carlo dropout, or fresh BatchNorm statistics.
  if (switched != nullptr && (training == nullptr || training->place.time < switched->place.time))
    return {switched->place, "has no training after it, so it is meant for this pass"};
  // Whether unseen layers care about the mode is a guess, worth making only for a pass over a data set.
  const Loop* loop = facts.loops.step_loop_around(forward.place);
  const bool reads_data_set = loop != nullptr && (Loops::runs_over_loader(*loop) ||
                                                  (loop->iterable != nullptr && !forward.inputs.empty() &&
                                                   forward.inputs[0]->identity().kind == Kind::Unknown));
  if ((forward.mode_dependent.empty() && (switched == nullptr || !reads_data_set)) ||
      (switched == nullptr && only_scores_a_network(facts, forward)))
    return "no layer that it runs is known to depend on the mode";
  return is_evaluation(facts, pass, training) ? Excuse() : "nothing shows that this is an evaluation";
}

void find_missing_eval(const Facts& facts, Reporter& out) {
  acquit_training_calls(facts, out);
  std::vector<const Forward*> reported;
  for (const Pass& pass : facts.passes.all()) {
    const Forward& forward = *pass.forward;
    if (out.excuses(forward.place, may_be_in_the_right_mode(facts, pass))) continue;
    const Event* switched = facts.modes.mode_of(*forward.module, forward.place).set_by;
    const Place place = facts.passes.place_to_report(pass);
    const auto has_same_cause = [&](const Forward* other) {
      return other->place.context->frame->path == forward.place.context->frame->path &&
             (other->module == forward.module || other->place.context == forward.place.context);
    };
    if (std::ranges::any_of(reported, has_same_cause)) continue;
    reported.push_back(&forward);
    Finding& finding =
        out.report(place, expression_at(place), Severity::Error, "the model is evaluated in training mode");
    add_callers(finding.assumes(forward.mode_dependent.empty() ? "the model has Dropout or BatchNorm" : ""),
                place);
    if (switched != nullptr) {
      finding.note(expression_at(switched->place), "it is put in training mode here");
    } else {
      finding.note(expression_at(forward.module->place), "it is in training mode from the start");
    }
    finding
        .costs(
            "wrong results: Dropout stays random and BatchNorm learns from this data; memory does not grow")
        .instead("call the model's `.eval()` first, and `.train()` before training goes on")
        .offers(place.node == forward.place.node ? switch_to_eval(facts, forward) : std::nullopt);
  }
}

}  // namespace

extern const Check missing_eval{
    .summary = "Evaluation runs in training mode", .severity = Severity::Error, .run = find_missing_eval};

}  // namespace torchleak::rules
