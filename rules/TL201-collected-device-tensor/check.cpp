#include <algorithm>

#include "engine/explain.hpp"
#include "engine/retention_fix.hpp"

namespace torchleak::rules {
namespace {

constexpr long kFewBatches = 10;

/// `record = self.cache[i]`, then `record["x"] = record["x"].to(device)`: the cache moves to the GPU as it is
/// read.
void check_migrating_records(const Facts& facts, Reporter& out) {
  for (const Write& write : facts.writes()) {
    const Value& moved = *write.value;
    if (write.cell->slot != Slot::Item || moved.op != Op::Move || moved.device < Device::Chosen ||
        write.place.roles.item_access || write.place.roles.constructor)
      continue;
    const Node& statement = *write.place.statement;
    if (statement.kind != Syntax::Assign ||
        !spelling(write.place.file(), statement[0])
             .starts_with(spelling(write.place.file(), statement[1]) + "."))
      continue;
    if (!facts.is_entry_of_own_cache(*write.cell->owner, write.place)) continue;
    out.report(
           write.place, statement_at(write.place), Severity::Warning,
           "this puts the GPU copy into a record that is kept, so every record that is read stays on the GPU")
        .costs("device memory grows with the size of the data set")
        .instead("copy the record first, as in `record = dict(self.cache[index])`");
  }
}

void find_collected_device_tensor(const Facts& facts, Reporter& out) {
  check_migrating_records(facts, out);
  for (const Retention& kept : facts.retentions()) {
    const Place& stored = kept.write->place;
    if (kept.shape != Retention::Shape::Collection || stored.roles.forward || stored.roles.item_access)
      continue;
    // Code that offloads for some callers leaves the choice to them.
    for (const Value* value : kept.added) {
      if (value->device == Device::Host && facts.of(*value).size == Size::Large && kept.added.size() == 1)
        out.acquit(statement_at(in_common_frame(stored, value->place)));
    }
    // What is filled by index and is no list or dict may be a buffer allocated in advance, which does not
    // grow.
    const Value& holder = *kept.write->cell->owner;
    if ((kept.write->how == Write::How::Keyed && !holder.has(Mark::Dict) && !holder.has(Mark::List)) ||
        !facts.reads_batches(*kept.loop))
      continue;
    if (!Facts::runs_over_loader(*kept.loop) &&
        (kept.loop->count.value_or(kFewBatches + 1) <= kFewBatches || facts.is_recurrent(*kept.loop)))
      continue;
    if (std::ranges::any_of(Facts::conditions_within(stored, *kept.loop), [](const Guard* guard) {
          return guard->holds && Facts::is_periodic(*guard->condition);
        }))
      continue;
    // A module's own loop over what it was given runs over time or over tokens.
    const Value* self = kept.loop->place.context->self;
    if (self != nullptr && self->has(Mark::Module) && !Facts::runs_over_loader(*kept.loop)) continue;
    const Loop* outer = loop_around(kept.loop->place);
    const Value* pieces = kept.loop->iterable;
    const bool splits_one_batch = outer != nullptr && pieces != nullptr &&
                                  (pieces->kind == Kind::Tensor || pieces->kind == Kind::Choice) &&
                                  outer->spans(pieces->place.time) && !Facts::runs_over_loader(*kept.loop);
    if (splits_one_batch) continue;
    const auto tensor = std::ranges::find_if(kept.added, [&](const Value* value) {
      const GraphState& state = facts.of(*value);
      return value->device >= Device::Chosen && state.size == Size::Large && state.graph <= Graph::Unknown &&
             value->place.time > kept.loop->second_pass;
    });
    if (tensor == kept.added.end()) continue;
    // What is kept to be trained on later is on the device on purpose.
    const Backward* user = facts.of(**tensor).target_of;
    if (user != nullptr && (!kept.loop->spans(user->place.time) ||
                            (user->place.time > stored.time && !(*tensor)->has(Mark::Bulky))))
      continue;

    const Place place = in_common_frame(stored, (*tensor)->place);
    Finding& finding = out.report(place, statement_at(place), Severity::Warning,
                                  in_ticks(subject_at(place)) + " keeps a GPU tensor from every batch");
    if (statement_at(stored) != finding.site)
      finding.note(statement_at(stored), in_ticks(subject_at(stored)) + " holds it");
    note_loop(finding, *kept.loop, stored);
    finding.costs("device memory grows with the size of the data set")
        .instead(advice_on_stored(facts, place,
                                  {.verb = "store",
                                   .method = "cpu",
                                   .otherwise = "reduce each batch to the numbers that you need",
                                   .for_each = "move to the CPU"}))
        .offers(move_stored_to_host(facts, place));
  }
}

}  // namespace

extern const Check collected_device_tensor{.summary = "A GPU tensor is kept for every batch",
                                           .run = find_collected_device_tensor,
                                           .yields_to = "TL102 TL202"};

}  // namespace torchleak::rules
