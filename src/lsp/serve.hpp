#pragma once

#include "engine/workspace.hpp"

namespace torchleak {

/// Speaks the Language Server Protocol on standard input and output. Returns the exit code.
int serve_lsp(const Overrides& overrides, unsigned jobs, std::string_view version);

}  // namespace torchleak
