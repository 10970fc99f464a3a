#include "facts/walk_inputs.hpp"

#include <deque>

#include "facts/effort.hpp"
#include "source/override.hpp"

namespace torchleak {
namespace {

/// Which values a walk has met. The next walk takes a new stamp, so nothing has to be cleared.
struct Visits {
  std::vector<std::uint64_t> stamps;
  std::uint64_t stamp = 0;

  bool is_first_to(const Value& value) {
    if (value.id >= stamps.size()) stamps.resize(2 * std::size_t{value.id} + 1);
    return std::exchange(stamps[value.id], stamp) != stamp;
  }
};

}  // namespace

void walk_inputs(std::span<const Value* const> starts, absl::FunctionRef<bool(const Value&)> enter) {
  // `enter` may start walks of its own.
  thread_local std::deque<Visits> by_depth;
  thread_local std::size_t depth = 0;
  if (depth == by_depth.size()) by_depth.emplace_back();
  Visits& visits = by_depth[depth];
  const Override deeper(depth, depth + 1);
  ++visits.stamp;
  absl::InlinedVector<const Value*, 16> pending;
  for (const Value* start : starts) {
    if (visits.is_first_to(*start)) pending.push_back(start);
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      Effort::spend();
      if (!enter(*value)) continue;
      for (const Value* input : value->inputs) {
        if (visits.is_first_to(*input)) pending.push_back(input);
      }
    }
  }
}

}  // namespace torchleak
