#include <algorithm>

#include "facts/facts.hpp"

namespace torchleak {

bool Facts::is_stored_record(const Value& value, const Loop& loop) const {
  // A record that we saw built is one of the many that its container holds.
  if (value.kind == Kind::Object) {
    return value.has(Mark::Dict) && value.place.time < loop.place.time && std::ranges::any_of(events(Effect::Lookup), [&](const Event& lookup) {
             return loop.spans(lookup.place.time) && lookup.subject != &value && is_part_of(value, *lookup.subject) && varies_with(*lookup.detail, loop);
           });
  }
  if (value.op != Op::Item || !value.text.empty() || value.inputs.size() != 2 || !varies_with(*value.inputs[1], loop)) return false;
  const Value& container = value.base->identity();
  // Indexing another data set, or a table, makes a new object each time. Only a list or dict hands out its own.
  return container.kind == Kind::Object ? container.base == nullptr && container.model == nullptr && container.place.time < loop.place.time
                                        : container.op == Op::Parameter && container.has(Mark::List);
}

Answer Facts::has_workers(const Loop& driver) const {
  for (const Event& loader : events(Effect::Loader)) {
    if (loader.result != driver.iterable) continue;
    const std::optional<bool> some = truth(*loader.detail, loader.place.guard);
    return !some ? Answer::Unknown : *some ? Answer::Yes : Answer::No;
  }
  return mentions_.has_word("num_workers") ? Answer::Unknown : Answer::No;
}

}  // namespace torchleak
