#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

void check(const Facts& facts, Reporter& out) {
  for (const Retention& state : facts.retentions()) {
    if (state.is_needed) out.acquit(statement_at(state.place));
    if (state.shape != Retention::Shape::State || state.needless_graph == nullptr) continue;
    const bool feeds_next_loss = state.is_differentiated_again;
    Finding& finding = out.report(state.place, statement_at(state.place),
                                  feeds_next_loss ? Severity::Error : severity_of_retained_graph(state),
                                  "this value is computed from its own last value with the graph attached, "
                                  "so its history grows on every step");
    explain_retained_graph(finding, facts, state)
        .instead("call `.detach()` on it between steps, or update it under `torch.no_grad()`");
    if (feeds_next_loss)
      finding.costs(
          "the next backward runs into this step's graph: it fails, or with `retain_graph=True` keeps every "
          "step's activations");
  }
}

}  // namespace

extern const Check carried_graph{.summary = "State keeps its history from step to step",
                                 .severity = Severity::Error,
                                 .run = check,
                                 .yields_to = "TL101 TL102 TL202"};

}  // namespace torchleak::rules
