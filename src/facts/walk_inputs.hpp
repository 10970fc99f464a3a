#pragma once

#include "flow/value.hpp"
#include "source/function_ref.hpp"

namespace torchleak {

/// Visits `starts` and what they were made from, each value once, as far as `enter` returns true.
void walk_inputs(std::span<const Value* const> starts, FunctionRef<bool(const Value&)> enter);

inline void walk_inputs(const Value& start, FunctionRef<bool(const Value&)> enter) {
  const Value* const only = &start;
  walk_inputs({&only, 1}, enter);
}

}  // namespace torchleak
