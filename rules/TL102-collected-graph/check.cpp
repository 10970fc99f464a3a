#include "engine/explain.hpp"
#include "engine/retention_fix.hpp"

namespace torchleak::rules {
namespace {

void find_collected_graph(const Facts& facts, Reporter& out) {
  for (const auto& [place, bound] : facts.retentions.bounded_stores()) out.excuses(place, bound);
  for (const Retention& kept : facts.retentions.all()) {
    if (!is_needless_graph(kept, Growth::Collection, out)) continue;
    // Without a real caller in sight, what a module collects is TL202's to judge.
    if (kept.write->place.roles.forward && kept.loop->is_driver) continue;
    Finding& finding =
        out.report(kept.place, statement_at(kept.place), severity_of_retained_graph(kept),
                   in_ticks(subject_at(kept.place)) +
                       " collects tensors that are still attached, so it keeps the graph of every step");
    explain_retained_graph(finding, facts, kept)
        .instead(advice_on_stored(facts, kept.place,
                                  {.verb = "store",
                                   .method = "detach",
                                   .otherwise = "`.item()` for a single number",
                                   .for_each = "detach"}))
        .offers(cut_stored_graph(kept))
        .also_offers(store_as_number(facts, kept));
  }
}

}  // namespace

extern const Check collected_graph{.summary = "Attached tensors are collected across steps",
                                   .severity = Severity::Error,
                                   .run = find_collected_graph,
                                   .yields_to = "TL202 TL401"};

}  // namespace torchleak::rules
