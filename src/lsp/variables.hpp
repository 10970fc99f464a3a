#pragma once

#include "lsp/checker.hpp"

namespace torchleak::lsp {

/// What the analysis knows of a variable that holds a tensor.
struct TensorVariable {
  Span span;
  /// In words. More than one when it differs between calls or passes of a loop.
  std::vector<std::string> states;
};

/// Nothing when there is no variable at `offset`, or it is not known to hold a tensor.
std::optional<TensorVariable> tensor_at(const Report& report, std::uint32_t offset);

}  // namespace torchleak::lsp
