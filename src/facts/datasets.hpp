#pragma once

#include "facts/loops.hpp"

namespace torchleak {

/// What item access works on, and in which process.
class Datasets : Topic {
 public:
  Datasets(const Topic& run, const Loops& loops) : Topic(run), loops_(loops) {}

  /// Whether a value is an entry, picked by the loop's index, of a container that outlives the loop.
  bool is_stored_record(const Value& value, const Loop& loop) const;
  /// Whether a value is one entry, picked by a variable key, of a collection on the running method's object.
  bool is_entry_of_own_cache(const Value& value, const Place& place) const;
  /// Whether the loader that a driver loop stands for uses worker processes.
  Answer has_workers(const Loop& driver) const;

 private:
  const Loops& loops_;
};

}  // namespace torchleak
