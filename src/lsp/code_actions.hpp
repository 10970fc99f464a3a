#pragma once

#include "lsp/checker.hpp"
#include "lsp/locator.hpp"

namespace torchleak::lsp {

constexpr std::string_view kQuickFix = "quickfix";
constexpr std::string_view kFixAll = "source.fixAll";
/// Lets a user turn on our fixes on save without every other server's.
constexpr std::string_view kOurFixAll = "source.fixAll.torchleak";

std::vector<CodeAction> code_actions(const Report& report, const Buffer& buffer, const CodeActionQuery& query,
                                     Locator& locator);

}  // namespace torchleak::lsp
