#pragma once

#include <absl/functional/function_ref.h>

#include "facts/expressions.hpp"

namespace torchleak {

/// Picks out the expressions through which the wanted tensors enter a storing statement.
class StoredOperands {
 public:
  StoredOperands(const Expressions& expressions, const Place& place,
                 absl::FunctionRef<bool(const Value&)> is_wanted);

  std::vector<const Node*> nodes;
  /// Whether all of them are tensors, on the paths that were run.
  Answer are_tensors = Answer::Yes;

 private:
  bool mentions_holder(const Node& node) const;
  bool is_holder(const Node& node) const;
  void add(const Node& node);

  const Expressions& expressions_;
  const Tree& tree_;
  const Node* holder_;
  absl::FunctionRef<bool(const Value&)> is_wanted_;
};

}  // namespace torchleak
