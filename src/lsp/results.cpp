#include "lsp/results.hpp"

#include <map>

#include "engine/suppression.hpp"
#include "lsp/code_actions.hpp"

namespace torchleak::lsp {
namespace {

constexpr std::string_view kName = "torchleak-lint";
constexpr int kIncrementalSync = 2;
constexpr int kUnnecessaryTag = 1;

std::string_view name_of(PositionEncoding encoding) {
  return encoding == PositionEncoding::Utf8    ? "utf-8"
         : encoding == PositionEncoding::Utf16 ? "utf-16"
                                               : "utf-32";
}

int number_of(Severity severity) {
  return severity == Severity::Error ? 1 : severity == Severity::Warning ? 2 : 3;
}

json position_json(Position position) { return {{"line", position.line}, {"character", position.character}}; }

json range_json(const Range& range) {
  return {{"start", position_json(range.start)}, {"end", position_json(range.end)}};
}

json diagnostic_json(const Diagnostic& diagnostic, const Capabilities& client) {
  json result = {{"range", range_json(diagnostic.location.range)},
                 {"severity", number_of(diagnostic.severity)},
                 {"code", diagnostic.rule->code},
                 {"source", kName},
                 {"message", diagnostic.message}};
  if (client.unnecessary_tag && diagnostic.rule == &unused_suppression())
    result["tags"].push_back(kUnnecessaryTag);
  if (!client.related_information) return result;
  for (const auto& [location, message] : diagnostic.related) {
    result["relatedInformation"].push_back(
        {{"location", {{"uri", location.uri}, {"range", range_json(location.range)}}}, {"message", message}});
  }
  return result;
}

json workspace_edit(const std::vector<TextEdit>& edits, const Capabilities& client) {
  json changes = json::object();
  std::map<std::string, json> versions;
  for (const TextEdit& edit : edits) {
    changes[edit.location.uri].push_back(
        {{"range", range_json(edit.location.range)}, {"newText", edit.text}});
    if (edit.version) versions[edit.location.uri] = *edit.version;
  }
  if (!client.versioned_edits) return {{"changes", std::move(changes)}};
  json documents = json::array();
  for (const auto& change : changes.items()) {
    documents.push_back({{"textDocument", {{"uri", change.key()}, {"version", versions[change.key()]}}},
                         {"edits", change.value()}});
  }
  return {{"documentChanges", std::move(documents)}};
}

}  // namespace

json initialize_result(std::string_view version, const Capabilities& client) {
  json server = json::parse(R"({
    "notebookDocumentSync": {"notebookSelector": [{"cells": [{"language": "python"}]}]},
    "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
    "hoverProvider": true,
    "codeActionProvider": true
  })");
  server["positionEncoding"] = name_of(client.encoding);
  server["textDocumentSync"] = {{"openClose", true}, {"change", kIncrementalSync}, {"save", true}};
  if (client.action_literals) {
    server["codeActionProvider"] = {{"codeActionKinds", json::array({kQuickFix, kFixAll, kOurFixAll})}};
  } else if (client.applies_edits) {
    server["executeCommandProvider"]["commands"].push_back(kApplyEditCommand);
  }
  if (client.pulls_diagnostics) {
    server["diagnosticProvider"] = {
        {"identifier", kName}, {"interFileDependencies", true}, {"workspaceDiagnostics", false}};
  }
  return {{"capabilities", std::move(server)}, {"serverInfo", {{"name", kName}, {"version", version}}}};
}

json to_json(const std::vector<Diagnostic>& diagnostics, const Capabilities& client) {
  json list = json::array();
  for (const Diagnostic& diagnostic : diagnostics) list.push_back(diagnostic_json(diagnostic, client));
  return list;
}

json to_json(const std::vector<CodeAction>& actions, const Capabilities& client) {
  json list = json::array();
  for (const CodeAction& action : actions) {
    json item = {{"title", action.title}};
    if (client.action_literals) {
      item["kind"] = action.kind;
      item["edit"] = workspace_edit(action.edits, client);
      if (action.diagnostic) item["diagnostics"].push_back(diagnostic_json(*action.diagnostic, client));
      if (action.is_preferred && client.preferred_actions) item["isPreferred"] = true;
    } else if (client.applies_edits) {
      item["command"] = kApplyEditCommand;
      item["arguments"].push_back(workspace_edit(action.edits, client));
    } else {
      break;
    }
    list.push_back(std::move(item));
  }
  return list;
}

json to_json(const std::optional<Hover>& hover, const Capabilities& client) {
  if (!hover) return nullptr;
  return {{"contents", {{"kind", client.markdown_hover ? "markdown" : "plaintext"}, {"value", hover->text}}},
          {"range", range_json(hover->range)}};
}

json file_watch_registration() {
  return json::parse(R"({"registrations": [{
    "id": "torchleak-files",
    "method": "workspace/didChangeWatchedFiles",
    "registerOptions": {"watchers": [
      {"globPattern": "**/*.py"}, {"globPattern": "**/*.ipynb"}, {"globPattern": "**/.gitignore"},
      {"globPattern": "**/*.toml"}
    ]}
  }]})");
}

}  // namespace torchleak::lsp
