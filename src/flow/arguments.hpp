#pragma once

#include <absl/container/inlined_vector.h>

#include "flow/value.hpp"

namespace torchleak {

struct Arguments {
  Values positional;
  absl::InlinedVector<std::pair<std::string_view, Value*>, 2> keywords;
  /// `*x` and `**x` whose members are not known.
  Values spread;

  Value* keyword(std::string_view name) const;
  Value* get(std::size_t index, std::string_view name = {}) const;
  /// The first argument, however it is passed.
  Value* first() const;
  Values all() const;
  Arguments without_first() const;
  Arguments with_first(Value* value) const;
};

}  // namespace torchleak
