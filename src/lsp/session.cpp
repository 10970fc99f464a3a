#include "lsp/session.hpp"

#include "lsp/code_actions.hpp"
#include "lsp/hover.hpp"
#include "lsp/results.hpp"
#include "lsp/uri.hpp"

namespace torchleak::lsp {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> folders_in(const Field& list) {
  std::vector<fs::path> folders;
  for (const Field& folder : list.items_if_present()) {
    if (const auto path = path_of_uri(folder["uri"].text())) folders.push_back(*path);
  }
  return folders;
}

std::vector<fs::path> initial_folders(const Field& params) {
  std::vector<fs::path> folders = folders_in(params["workspaceFolders"]);
  if (folders.empty() && params["rootUri"].is_present()) {
    if (const auto root = path_of_uri(params["rootUri"].text())) folders.push_back(*root);
  }
  return folders;
}

fs::path scratch_folder(const Field& params) {
  const std::vector<fs::path> folders = initial_folders(params);
  std::error_code ignored;
  return folders.empty() ? fs::current_path(ignored) : folders.front();
}

}  // namespace

Session::Session(const Field& initialize_params, const Overrides& overrides, unsigned jobs, Outbox& outbox)
    : outbox_(outbox),
      client_(read_capabilities(initialize_params["capabilities"])),
      documents_(client_.encoding, scratch_folder(initialize_params)),
      checker_(documents_, client_.encoding, overrides, jobs,
               [&outbox](Checker::Trouble trouble, const std::string& message) {
                 trouble == Checker::Trouble::Serious ? outbox.show_error(message) : outbox.log(message);
               }),
      delivery_(documents_, checker_, client_, outbox) {
  for (const fs::path& folder : initial_folders(initialize_params)) checker_.folders.insert(folder);
}

json Session::answer(const std::string& method, const Field& params) {
  if (method == "textDocument/hover") {
    const Position position = read_position(params["position"]);
    return with_report(params, [&](const Report& report, const Buffer& buffer, Locator& locator) {
      return to_json(hover(report, buffer, position, client_.markdown_hover, locator), client_);
    });
  }
  if (method == "textDocument/codeAction") {
    const CodeActionQuery query = read_code_action_query(params);
    return with_report(params, [&](const Report& report, const Buffer& buffer, Locator& locator) {
      return to_json(code_actions(report, buffer, query, locator), client_);
    });
  }
  if (method == "textDocument/diagnostic" && client_.pulls_diagnostics) {
    const json items = with_report(params, [&](const Report& report, const Buffer& buffer, Locator&) {
      return to_json(delivery_.pull(report, buffer), client_);
    });
    return {{"kind", "full"}, {"items", items.is_null() ? json::array() : items}};
  }
  if (method == "workspace/executeCommand") return execute_command(params);
  throw RpcError(ErrorCode::MethodNotFound, "there is no method '" + method + "'");
}

json Session::with_report(const Field& params,
                          const std::function<json(const Report&, const Buffer&, Locator&)>& respond) {
  const std::string& uri = params["textDocument"]["uri"].text();
  delivery_.look_at_settings();
  if (const Document* open = documents_.holding(uri)) {
    Locator locator(documents_, *open, client_.encoding);
    return respond(checker_.report(*open), *open->buffer(uri), locator);
  }
  const std::optional<Document> saved = read_script(uri);
  if (!saved) return nullptr;
  Locator locator(documents_, *saved, client_.encoding);
  return respond(checker_.report_once(*saved), *saved->buffer(uri), locator);
}

json Session::execute_command(const Field& params) {
  const std::vector<Field> arguments = params["arguments"].items_if_present();
  if (params["command"].text() != kApplyEditCommand || arguments.size() != 1 || !client_.applies_edits)
    throw RpcError(ErrorCode::InvalidParams, "that is not a command that this server offered");
  outbox_.request("workspace/applyEdit", {{"edit", arguments.front().object().raw()}});
  return nullptr;
}

void Session::take(const std::string& method, const Field& params) {
  const Field script = params["textDocument"];
  const Field notebook = params["notebookDocument"];
  if (method == "initialized") {
    if (client_.watches_files) outbox_.request("client/registerCapability", file_watch_registration());
  } else if (method == "textDocument/didOpen") {
    documents_.open_script(read_buffer(script));
    delivery_.document_changed(script["uri"].text());
  } else if (method == "textDocument/didChange") {
    documents_.change_script(read_buffer_change(script, params["contentChanges"]));
    delivery_.document_changed(script["uri"].text());
  } else if (method == "notebookDocument/didOpen") {
    documents_.open_notebook(notebook["uri"].text(), read_notebook(params));
    delivery_.document_changed(notebook["uri"].text());
  } else if (method == "notebookDocument/didChange") {
    documents_.change_notebook(notebook["uri"].text(), read_notebook_change(params["change"]));
    delivery_.document_changed(notebook["uri"].text());
  } else if (method == "textDocument/didClose") {
    close(script["uri"].text());
  } else if (method == "notebookDocument/didClose") {
    close(notebook["uri"].text());
  } else if (method == "textDocument/didSave") {
    delivery_.disk_changed();
  } else if (method == "workspace/didChangeWatchedFiles") {
    delivery_.disk_changed();
    delivery_.look_at_settings();
  } else if (method == "workspace/didChangeConfiguration") {
    delivery_.settings_changed();
  } else if (method == "workspace/didChangeWorkspaceFolders") {
    for (const fs::path& folder : folders_in(params["event"]["removed"])) checker_.folders.erase(folder);
    for (const fs::path& folder : folders_in(params["event"]["added"])) checker_.folders.insert(folder);
    delivery_.settings_changed();
  }
}

void Session::close(const std::string& uri) {
  const std::optional<fs::path> path = documents_.close(uri);
  if (!path) return;
  checker_.forget(*path);
  delivery_.document_closed();
}

}  // namespace torchleak::lsp
