#pragma once

#include "lsp/checker.hpp"
#include "lsp/locator.hpp"

namespace torchleak::lsp {

/// What is known of the tensor at a position, and the rules that report there.
std::optional<Hover> hover(const Report& report, const Buffer& buffer, Position position, bool as_markdown,
                           Locator& locator);

}  // namespace torchleak::lsp
