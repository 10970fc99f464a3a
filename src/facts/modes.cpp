#include "facts/modes.hpp"

#include <algorithm>

#include "index/lookups.hpp"

namespace torchleak {
namespace {

bool is_within_marked(const Value& module, Mark mark, int depth = 0) {
  if (module.has(mark)) return true;
  return depth < 16 && module.holders != nullptr && is_within_marked(*module.holders->value, mark, depth + 1);
}

}  // namespace

Mode Modes::mode_of(const Value& module, const Place& place) const {
  const Value& self = module.identity();
  const Entry& entry = *place.context->entry;
  Mode mode;
  std::optional<bool> agreed;
  const auto agrees = [&](std::optional<bool> training) {
    if (!training || (agreed && agreed != training)) return false;
    agreed = training;
    return true;
  };
  const auto settled_at = [&](Time time) {
    mode.is_training = *agreed ? Answer::Yes : Answer::No;
    mode.is_local =
        time >= entry.begin && escapes_.escape_of(self, Act::SwitchesMode, time, place) == nullptr;
    return mode;
  };

  const auto changes = between(events(Effect::Train), 0, place.time);
  for (auto change = std::reverse_iterator(changes.end()); change.base() != changes.begin(); ++change) {
    if (!can_follow(change->place, place)) continue;
    if (self.kind == Kind::Object && change->place.time < self.place.time) break;
    const bool is_whole = is_part_of(self, *change->subject);
    if (!is_whole && !is_part_of(*change->subject, self)) continue;
    if (mode.set_by == nullptr) mode.set_by = &*change;
    if (!agrees(truth(*change->detail, place.guard))) return {.set_by = mode.set_by};
    if (is_whole && implies(place.guard, change->place.guard)) return settled_at(change->place.time);
  }
  const bool starts_in_eval = is_within_marked(self, Mark::StartsInEval);
  if (self.kind != Kind::Object || self.has(Mark::Copied) || !agrees(!starts_in_eval))
    return {.set_by = mode.set_by};
  return settled_at(self.place.time);
}

Excuse Modes::default_device_may_change(const Place& place) const {
  for (const std::string_view name : {"set_default_tensor_type", "set_default_device"}) {
    if (const Code call = call_of_library(program_, name, Effect::DefaultDevice, place.file()))
      return {call, "may choose the device of new tensors"};
  }
  return {};
}

}  // namespace torchleak
