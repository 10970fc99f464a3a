#include "engine/explain.hpp"
#include "engine/retention_fix.hpp"

namespace torchleak::rules {
namespace {

void find_accumulated_graph(const Facts& facts, Reporter& out) {
  for (const Retention& sum : facts.retentions()) {
    if (sum.is_needed) out.acquit(statement_at(sum.place));
    if (sum.may_be_needed) out.doubt(statement_at(sum.place));
    if (sum.shape != Retention::Shape::Sum || sum.needless_graph == nullptr) continue;
    Finding& finding =
        out.report(sum.place, statement_at(sum.place), severity_of_retained_graph(sum),
                   in_ticks(subject_at(sum.place)) +
                       " sums a tensor that is still attached, so it keeps the graph of every step");
    explain_retained_graph(finding, facts, sum)
        .instead("add " + with_method(sum.place, "item") +
                 " instead, or use `.detach()` if the sum must stay a tensor")
        .offers(cut_stored_graph(facts, sum));
  }
}

}  // namespace

extern const Check accumulated_graph{.summary = "An attached tensor is summed across steps",
                                     .severity = Severity::Error,
                                     .run = find_accumulated_graph,
                                     .yields_to = "TL102"};

}  // namespace torchleak::rules
