#pragma once

#include <absl/functional/function_ref.h>

#include "flow/value.hpp"

namespace torchleak {

/// Visits `starts` and what they were made from, each value once, as far as `enter` returns true.
void walk_inputs(std::span<const Value* const> starts, absl::FunctionRef<bool(const Value&)> enter);

inline void walk_inputs(const Value& start, absl::FunctionRef<bool(const Value&)> enter) {
  const Value* const only = &start;
  walk_inputs({&only, 1}, enter);
}

}  // namespace torchleak
