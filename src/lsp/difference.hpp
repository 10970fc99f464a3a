#pragma once

#include <string_view>
#include <vector>

#include "engine/finding.hpp"

namespace torchleak::lsp {

/// Edits that turn `before` into `after`, both UTF-8. They are kept small, so that the editor's cursor and
/// marks stay put: one for each changed line, or one for the whole stretch when lines come or go.
std::vector<Edit> difference(std::string_view before, std::string_view after);

}  // namespace torchleak::lsp
