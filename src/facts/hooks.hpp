#pragma once

#include "facts/topic.hpp"

namespace torchleak {

/// What becomes of a hook's handle.
class Hooks : Topic {
 public:
  explicit Hooks(const Topic& run) : Topic(run) {}

  Excuse may_be_removed(const Event& hook) const;
  /// Whether another file of the same package calls the function that registers it, so that it is no entry
  /// for users.
  bool is_part_of_setup(const Event& hook) const;
};

}  // namespace torchleak
