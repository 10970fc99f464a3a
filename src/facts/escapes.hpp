#pragma once

#include "facts/topic.hpp"

namespace torchleak {

/// What code that we did not run may have done.
class Escapes : Topic {
 public:
  explicit Escapes(const Topic& run) : Topic(run) {}

  /// The first code that we did not run, between two times, which may do `act` to `object` or to a related
  /// one.
  const Escape* escape_of(const Value& object, Act act, Time from, const Place& until) const;
  /// Whether such code may run a backward between two times, on anything.
  bool may_differentiate(Time from, Time to) const;

 private:
  bool may_do(const Escape& escape, Act act, const Value& object) const;
};

}  // namespace torchleak
