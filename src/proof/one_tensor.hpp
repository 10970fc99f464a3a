#pragma once

#include "index/program.hpp"

namespace torchleak {

/// Whether an expression gives one tensor on every path: never a number, a tuple, a dict or `None`.
bool is_one_tensor(Program& program, Code expression);

}  // namespace torchleak
