#include "facts/datasets.hpp"

#include <algorithm>

namespace torchleak {

bool Datasets::is_stored_record(const Value& value, const Loop& loop) const {
  // A record that we saw built is one of the many that its container holds.
  if (value.kind == Kind::Object) {
    return value.has(Mark::Dict) && value.place.time < loop.place.time &&
           std::ranges::any_of(events(Effect::Lookup), [&](const Event& lookup) {
             return loop.spans(lookup.place.time) && lookup.subject != &value &&
                    is_part_of(value, *lookup.subject) && loops_.varies_with(*lookup.detail, loop);
           });
  }
  if (value.op != Op::Item || !value.text.empty() || value.inputs.size() != 2 ||
      !loops_.varies_with(*value.inputs[1], loop))
    return false;
  const Value& container = value.base->identity();
  // Indexing another data set, or a table, makes a new object each time. Only a list or dict hands out its
  // own.
  const bool is_builtin = container.has(Mark::List) || container.has(Mark::Dict);
  return is_builtin && container.place.time < loop.place.time &&
         (container.kind != Kind::Object || container.base == nullptr);
}

bool Datasets::is_entry_of_own_cache(const Value& value, const Place& place) const {
  return std::ranges::any_of(events(Effect::Lookup), [&](const Event& lookup) {
    if (lookup.place.context != place.context || lookup.place.time > place.time ||
        lookup.place.statement->kind != Syntax::Assign)
      return false;
    const Node& read = (*lookup.place.statement)[0];
    const Value& cache = lookup.subject->identity();
    const bool is_attribute =
        &read == lookup.place.node && read[0].kind == Syntax::Attribute && read[0][0].kind == Syntax::Name;
    const bool is_aliased = place.statement->kind == Syntax::Assign &&
                            (*place.statement)[1].kind == Syntax::Subscript &&
                            (*place.statement)[1][0].text == (*lookup.place.statement)[1].text;
    const bool is_builtin = (cache.has(Mark::List) || cache.has(Mark::Dict)) &&
                            (cache.kind != Kind::Object || cache.base == nullptr);
    return place.context->self != nullptr && is_attribute && is_aliased && is_builtin &&
           is_part_of(value, cache);
  });
}

Answer Datasets::has_workers(const Loop& driver) const {
  for (const Event& loader : events(Effect::Loader)) {
    if (loader.result != driver.iterable) continue;
    const std::optional<bool> some = truth(*loader.detail, loader.place.guard);
    // A function that passes a count on is there to be called with other counts.
    const bool is_passed_on = loader.place.context->function != nullptr &&
                              std::ranges::any_of(loader.place.node->children, [](const Node* argument) {
                                return argument->kind == Syntax::Keyword && argument->text == "num_workers" &&
                                       (*argument)[0].kind != Syntax::Number;
                              });
    return some == true ? Answer::Yes : !some || is_passed_on ? Answer::Unknown : Answer::No;
  }
  return Answer::Unknown;
}

}  // namespace torchleak
