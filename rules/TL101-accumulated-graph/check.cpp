#include "engine/explain.hpp"
#include "engine/retention_fix.hpp"

namespace torchleak::rules {
namespace {

void find_accumulated_graph(const Facts& facts, Reporter& out) {
  for (const Retention& sum : facts.retentions.all()) {
    if (!is_needless_graph(sum, Growth::Sum, out)) continue;
    Finding& finding =
        out.report(sum.place, statement_at(sum.place), severity_of_retained_graph(sum),
                   in_ticks(subject_at(sum.place)) +
                       " sums a tensor that is still attached, so it keeps the graph of every step");
    explain_retained_graph(finding, facts, sum)
        .instead(advice_on_stored(facts, sum.place,
                                  {.verb = "add",
                                   .method = "item",
                                   .otherwise = "use `.detach()` if the sum must stay a tensor",
                                   .for_each = "detach"}))
        .offers(cut_stored_graph(sum))
        .also_offers(store_as_number(facts, sum));
  }
}

}  // namespace

extern const Check accumulated_graph{.summary = "An attached tensor is summed across steps",
                                     .severity = Severity::Error,
                                     .run = find_accumulated_graph,
                                     .yields_to = "TL102"};

}  // namespace torchleak::rules
