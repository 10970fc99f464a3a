#pragma once

#include "proof/readers.hpp"

namespace torchleak {

/// Whether a backward that frees its graph runs on what this name holds, whenever the name is read here:
/// earlier in the function, or later with nothing between that can skip it.
bool has_own_backward(Program& program, Code name);

/// Whether some backward that frees its graph has run in this function, or in this very statement, on every
/// path to `code`.
bool follows_a_backward(Program& program, SeenCallees seen, Code code);

}  // namespace torchleak
