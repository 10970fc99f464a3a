#include <algorithm>

#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

void find_module_cache(const Facts& facts, Reporter& out) {
  for (const Retention& kept : facts.retentions.all()) {
    const Place& place = kept.write->place;
    if (kept.shape != Retention::Shape::Collection || !place.roles.forward ||
        kept.write->how == Write::How::Keyed)
      continue;
    const auto tensor = std::ranges::find_if(kept.added, [&](const Value* value) {
      const GraphState& state = facts.of(*value);
      const bool is_tensor = state.graph == Graph::Attached || state.size == Size::Large ||
                             (value->kind == Kind::Tensor && value->model != nullptr);
      return is_tensor && value->place.time > kept.loop->second_pass;
    });
    if (out.excuses(place, tensor == kept.added.end() ? "what is stored is not known to be a tensor"
                                                      : facts.resets.may_be_emptied(kept)))
      continue;
    if (facts.of(**tensor).size == Size::Scalar && facts.of(**tensor).graph != Graph::Attached) continue;

    Finding& finding =
        out.report(place, statement_at(place), Severity::Error,
                   in_ticks(subject_at(place)) + " gains a tensor on every " +
                       (place.roles.hook ? "call of the hook" : "forward pass") + ", and nothing empties it");
    note_loop(finding, *kept.loop, place);
    finding.costs("memory grows for as long as the model is used, under `no_grad` too")
        .instead("keep only the latest tensor, or empty the container once you have read it");
  }
}

}  // namespace

extern const Check module_cache{.summary = "A forward or a hook stores tensors that nothing clears",
                                .severity = Severity::Error,
                                .run = find_module_cache};

}  // namespace torchleak::rules
