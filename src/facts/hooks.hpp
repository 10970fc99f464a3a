#pragma once

#include "facts/topic.hpp"

namespace torchleak {

/// What becomes of a hook's handle.
class Hooks : Topic {
 public:
  explicit Hooks(const Topic& run) : Topic(run) {}

  Excuse may_be_removed(const Event& hook) const;
};

}  // namespace torchleak
