#pragma once

#include "facts/escapes.hpp"

namespace torchleak {

struct Mode {
  Answer is_training = Answer::Unknown;
  /// The call that set it; null when the module is as it was built.
  const Event* set_by = nullptr;
  /// Set in the entry at hand, so that no caller can have changed it since.
  bool is_local = false;
};

/// Whether a module is in training or in eval mode at a place.
class Modes : Topic {
 public:
  Modes(const Topic& run, const Escapes& escapes) : Topic(run), escapes_(escapes) {}

  Mode mode_of(const Value& module, const Place& place) const;
  bool is_in_eval_mode(const Forward& forward) const {
    return mode_of(*forward.module, forward.place).is_training == Answer::No;
  }
  /// Whether something in the project makes tensors start on another device.
  Excuse default_device_may_change(const Place& place) const;

 private:
  const Escapes& escapes_;
};

}  // namespace torchleak
