#pragma once

#include <unordered_map>

#include "facts/topic.hpp"

namespace torchleak {

/// What the expressions of the source came to.
class Expressions : Topic {
 public:
  explicit Expressions(const Topic& run) : Topic(run) {}

  /// What an expression came to, each time that it ran.
  Values values_of(const Node& expression) const;
  /// Whether an expression gave a tensor on every path that was run, and never a number, a tuple or None.
  Answer is_tensor(const Node& expression) const;
  Answer is_tensor(const Value& value) const;

 private:
  mutable std::unordered_map<const Node*, Values> values_by_node_;
  mutable std::size_t searches_ = 0;
};

}  // namespace torchleak
