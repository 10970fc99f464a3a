#pragma once

#include <unordered_set>
#include <vector>

#include "facts/forwards.hpp"
#include "facts/loops.hpp"

namespace torchleak {

/// A forward pass, over all the times that it ran under one call stack.
struct Pass {
  const Forward* forward = nullptr;
  /// All of them, the first included.
  std::vector<const Forward*> repetitions;
  bool builds_graph = false;
  const Backward* backward = nullptr;
  /// Its detached result is a target in the same step's loss.
  bool makes_target = false;
  bool affects_training = false;
  bool is_handed_on = false;
  bool is_shown = false;
  bool is_read = false;
  bool is_scored = false;
};

/// Forward passes by call stack, and what became of their results.
class Passes : Topic {
 public:
  Passes(const Topic& run, const Forwards& forwards, const Loops& loops)
      : Topic(run), forwards_(forwards), loops_(loops) {
    find_passes();
  }

  const std::vector<Pass>& all() const { return passes_; }
  /// The call to point at: the forward itself, or its caller when the forward is shared with training.
  Place place_to_report(const Pass& pass) const;
  /// A function that holds the loop is where the mode has to be chosen, even if training uses it too.
  bool is_in_own_batch_loop(const Place& place) const;
  bool is_shared_with_training(const Place& place) const { return training_calls_.contains(place.node); }

 private:
  void find_passes();

  const Forwards& forwards_;
  const Loops& loops_;
  std::vector<Pass> passes_;
  /// The calls through which some forward that may be differentiated was reached.
  std::unordered_set<const Node*> training_calls_;
};

}  // namespace torchleak
