#include <algorithm>

#include "engine/rule.hpp"

namespace torchleak::rules {
namespace {

void find_dataset_python_list(const Facts& facts, Reporter& out) {
  for (const Event& lookup : facts.events(Effect::Lookup)) {
    const Value& table = lookup.subject->identity();
    const Loop* loop = driver_around(lookup.place);
    if (loop == nullptr || !lookup.place.roles.item_access || table.has(Mark::Module) ||
        table.place.time > loop->place.time)
      continue;
    const Value* dataset = lookup.place.context->self;
    // A stream keeps its own position, so there the key does not come from the loop.
    const bool is_stream = std::ranges::any_of(call_stack(lookup.place), [](const Place& place) {
      return place.context->function != nullptr && place.context->function->text == "__next__";
    });
    if ((!is_stream && !facts.loops.varies_with(*lookup.detail, *loop)) ||
        facts.datasets.has_workers(*loop) == Answer::No)
      continue;
    // What item access fills is a cache, and TL401's matter.
    if (std::ranges::any_of(facts.writes(), [&](const Write& write) {
          return write.cell->owner == &table && loop->spans(write.place.time);
        }))
      continue;
    const auto assignment = std::ranges::find_if(facts.writes(), [&](const Write& write) {
      return write.cell->owner == dataset && write.cell->slot == Slot::Attribute &&
             is_part_of(table, *write.value) && write.place.time < loop->place.time;
    });
    if (assignment == facts.writes().end()) continue;
    out.report(lookup.place, statement_at(assignment->place), Severity::Note,
               in_ticks(subject_at(assignment->place)) +
                   " holds Python objects for each sample, which forked workers end up copying")
        .note(expression_at(lookup.place), "reading one writes its reference count, which copies its page")
        .costs("each worker's memory grows through the first epoch, up to the size of the container")
        .instead("keep the data in a NumPy array without the object type, or in a tensor");
  }
}

}  // namespace

extern const Check dataset_python_list{.summary = "Forked workers copy a Dataset's Python objects",
                                       .severity = Severity::Note,
                                       .run = find_dataset_python_list,
                                       .is_on_by_default = false};

}  // namespace torchleak::rules
