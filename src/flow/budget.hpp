#pragma once

#include <algorithm>
#include <cstddef>

#include "flow/limits.hpp"
#include "index/acts.hpp"

namespace torchleak {

/// The steps of one root. No root's share depends on another's. A call that does not fit is replaced by its
/// summary.
class Budget {
 public:
  /// False once the root has to be given up.
  bool spend() { return ++steps_ <= limits::kStepsBeforeGivingUp; }

  bool is_spent() const { return steps_ > limits::kStepsPerRoot; }
  /// Whether the call or the network at hand has used its share.
  bool is_past_deadline() const { return steps_ > deadline; }

  bool allows(Acts callee) const { return !is_spent() && (leads_on(callee) || !is_past_deadline()); }

  /// The deadline for the calls that a function makes.
  std::size_t deadline_for(Acts callee) const {
    if (leads_on(callee)) return network_deadline;
    const bool computes = callee.has_any({Act::UsesTorch, Act::CallsValue});
    if (computes && network_deadline != kNone) return deadline;
    return std::min(deadline, steps_ + (computes && !is_running_low() ? limits::kStepsPerNetwork : limits::kStepsOfPlainCode));
  }

  std::size_t deadline_for_network() const {
    if (network_deadline != kNone) return network_deadline;
    return steps_ + (is_running_low() ? limits::kStepsPerLateNetwork : limits::kStepsPerNetwork);
  }

  static constexpr std::size_t kNone = ~std::size_t{0};
  std::size_t deadline = kNone;
  std::size_t network_deadline = kNone;

 private:
  bool is_running_low() const { return steps_ > limits::kStepsBeforeSaving; }

  /// The loops that train and evaluate come last in a program, and are what all the rest was read for.
  bool leads_on(Acts callee) const {
    if (callee.has_any(kTrainingActs)) return true;
    return !is_running_low() && network_deadline == kNone && (may_hold_a_finding(callee) || callee.has(Act::MakesNetwork));
  }

  std::size_t steps_ = 0;
};

}  // namespace torchleak
