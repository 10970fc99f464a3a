#pragma once

#include "cli/command.hpp"
#include "cli/options.hpp"

namespace torchleak {

/// Checks, fixes and reports. Returns the exit code. Throws UsageError.
int lint(const Options& options, const Streams& streams);

}  // namespace torchleak
