#include "engine/explain.hpp"
#include "engine/retention_fix.hpp"

namespace torchleak::rules {
namespace {

std::optional<Fix> cure(const Facts& facts, const Retention& state) {
  // An average that no backward reaches loses nothing when its terms are detached.
  const Node& statement = *state.place.node;
  const Value& written = *state.write->value;
  const bool is_average = statement.kind == Syntax::Assign && statement[0].kind == Syntax::Binary &&
                          !state.is_differentiated_again && facts.of(written).last_backward == nullptr;
  const std::optional<Fix> fix = is_average ? cut_stored_graph(state) : std::nullopt;
  return fix ? fix : detach_between_steps(facts, state);
}

void find_carried_graph(const Facts& facts, Reporter& out) {
  for (const Retention& state : facts.retentions.all()) {
    if (!is_needless_graph(state, Growth::State, out)) continue;
    const bool feeds_next_loss = state.is_differentiated_again;
    Finding& finding = out.report(state.place, statement_at(state.place),
                                  feeds_next_loss ? Severity::Error : severity_of_retained_graph(state),
                                  "this value is computed from its own last value with the graph attached, "
                                  "so its history grows on every step");
    explain_retained_graph(finding, facts, state)
        .instead(std::string(facts.expressions.is_tensor(*state.write->value) == Answer::No
                                 ? "detach each tensor in it"
                                 : "call `.detach()` on it") +
                 " between steps, or update it under `torch.no_grad()`")
        .offers(cure(facts, state));
    if (feeds_next_loss)
      finding.costs(
          "the next backward runs into this step's graph: it fails, or with `retain_graph=True` keeps every "
          "step's activations");
  }
}

}  // namespace

extern const Check carried_graph{.summary = "State keeps its history from step to step",
                                 .severity = Severity::Error,
                                 .run = find_carried_graph,
                                 .yields_to = "TL101 TL102 TL202"};

}  // namespace torchleak::rules
