#pragma once

#include "lsp/protocol.hpp"
#include "lsp/rpc.hpp"

namespace torchleak::lsp {

/// Carries an edit, for clients that take commands in place of code actions.
constexpr std::string_view kApplyEditCommand = "torchleak.applyEdit";

/// Each holds only what the client said that it understands.
json initialize_result(std::string_view version, const Capabilities& client);
json to_json(const std::vector<Diagnostic>& diagnostics, const Capabilities& client);
json to_json(const std::vector<CodeAction>& actions, const Capabilities& client);
json to_json(const std::optional<Hover>& hover, const Capabilities& client);

/// Asks to hear of changes to every kind of file that a check reads.
json file_watch_registration();

}  // namespace torchleak::lsp
