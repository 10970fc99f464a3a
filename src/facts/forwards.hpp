#pragma once

#include <vector>

#include "facts/topic.hpp"

namespace torchleak {

/// Attributes and weights are made when first mentioned, which may be during a forward; they are not its
/// work.
bool is_activation(const Value& value);

/// The calls that ran a network, and the values that came of them.
class Forwards : Topic {
 public:
  explicit Forwards(const Topic& run);

  const Backward* backward_of(const Forward& forward) const;
  /// Whether an unseen caller could be holding `no_grad` around this place.
  Excuse caller_may_disable_grad(const Place& place) const;
  /// What had to be inferred from use to take a call for a forward pass; empty when it was seen.
  std::string assumption_about(const Forward& forward) const;
  const Forward* forward_behind(const Value& value, const Loop& loop) const;
  /// A network that is run after the loop, on this value together with others.
  Excuse feeds_later_network(const Value& value, const Loop& loop) const;
  bool depends_on(const Value& value, const Forward& forward) const;
  /// Where a value is. A network's result is where its input was.
  Device device_of(const Value& value) const;
  /// Whether the code calls it, as it does a transform and not a sample.
  bool is_called(const Value& value) const;
  /// For a network of unknown class: one of the project's that it could be, and that needs autograd to run.
  Excuse may_need_autograd(const Forward& forward) const;
  /// Whether it was seen to use a weight, a library's network, or a module that was loaded.
  bool has_seen_weights(const Forward& forward) const;
  bool comes_from_network(const Value& value) const;
  /// Whether a network's input is noise or another network's output, and so no sample of a data set.
  bool is_generated(const Value& input) const;
  std::span<const Forward* const> within(const Loop& loop) const;
  Graph least_graph_of_work(const Forward& forward) const;
  const Forward* forward_that_made(const Value& value) const;
  /// The same, for the results of its layers only.
  const Forward* forward_that_computed(const Value& value) const;

 private:
  std::vector<const Forward*> forwards_;
};

}  // namespace torchleak
