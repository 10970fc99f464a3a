#include "lsp/params.hpp"

#include <algorithm>

namespace torchleak::lsp {
namespace {

constexpr int kCodeCell = 2;
constexpr int kAutomaticTrigger = 2;

Range read_range(const Field& range) { return {read_position(range["start"]), read_position(range["end"])}; }

std::vector<Cell> read_cells(const Field& list) {
  std::vector<Cell> cells;
  for (const Field& cell : list.items_if_present())
    cells.push_back({cell["document"].text(), cell["kind"].integer() == kCodeCell});
  return cells;
}

std::vector<Buffer> read_buffers(const Field& list) {
  std::vector<Buffer> buffers;
  for (const Field& item : list.items_if_present()) buffers.push_back(read_buffer(item));
  return buffers;
}

/// The client lists them in its order of preference.
PositionEncoding first_known_encoding(const json& offered) {
  for (const json& name : offered) {
    if (name == "utf-8") return PositionEncoding::Utf8;
    if (name == "utf-16") return PositionEncoding::Utf16;
    if (name == "utf-32") return PositionEncoding::Utf32;
  }
  return PositionEncoding::Utf16;
}

}  // namespace

Field Field::operator[](const char* key) const {
  static const json missing;
  const auto found = value_->find(key);
  return Field(found != value_->end() ? *found : missing, name_ + "." + key);
}

bool Field::lists(const json& item) const {
  return value_->is_array() && std::find(value_->begin(), value_->end(), item) != value_->end();
}

void Field::expected(const std::string& type) const {
  throw RpcError(ErrorCode::InvalidParams, "`" + name_ + "` must be " + type);
}

const std::string& Field::text() const {
  if (!value_->is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

std::int64_t Field::integer() const {
  if (!value_->is_number_integer()) expected("an integer");
  return value_->get<std::int64_t>();
}

std::uint32_t Field::count() const {
  if (!value_->is_number_unsigned()) expected("an integer that is not negative");
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(value_->get<std::uint64_t>(), UINT32_MAX));
}

std::vector<Field> Field::items() const {
  if (!value_->is_array()) expected("an array");
  std::vector<Field> fields;
  for (const json& item : *value_) fields.emplace_back(item, name_ + "[]");
  return fields;
}

const Field& Field::object() const {
  if (!value_->is_object()) expected("an object");
  return *this;
}

Capabilities read_capabilities(const Field& capabilities) {
  const Field text = capabilities["textDocument"];
  const Field workspace = capabilities["workspace"];
  const Field pull = text["diagnostic"];
  const Field push = text["publishDiagnostics"];
  return {
      .encoding = first_known_encoding(capabilities["general"]["positionEncodings"].raw()),
      .pulls_diagnostics = pull.raw().is_object(),
      .refreshes_diagnostics = workspace["diagnostics"]["refreshSupport"].is_true(),
      .related_information = push["relatedInformation"].is_true() || pull["relatedInformation"].is_true(),
      .diagnostic_versions = push["versionSupport"].is_true(),
      .unnecessary_tag = push["tagSupport"]["valueSet"].lists(1) || pull["tagSupport"]["valueSet"].lists(1),
      .action_literals = text["codeAction"]["codeActionLiteralSupport"].is_present(),
      .preferred_actions = text["codeAction"]["isPreferredSupport"].is_true(),
      .applies_edits = workspace["applyEdit"].is_true(),
      .versioned_edits = workspace["workspaceEdit"]["documentChanges"].is_true(),
      .markdown_hover = text["hover"]["contentFormat"].lists("markdown"),
      .watches_files = workspace["didChangeWatchedFiles"]["dynamicRegistration"].is_true(),
  };
}

Position read_position(const Field& position) {
  return {position["line"].count(), position["character"].count()};
}

Buffer read_buffer(const Field& text_document) {
  return {text_document["uri"].text(), text_document["languageId"].text(), text_document["version"].integer(),
          text_document["text"].text()};
}

BufferChange read_buffer_change(const Field& text_document, const Field& changes) {
  BufferChange result{text_document["uri"].text()};
  if (text_document["version"].is_present()) result.version = text_document["version"].integer();
  for (const Field& change : changes.items()) {
    const Field range = change["range"];
    result.changes.push_back(
        {range.is_present() ? std::optional(read_range(range)) : std::nullopt, change["text"].text()});
  }
  return result;
}

NotebookChange read_notebook(const Field& params) {
  return {.inserted = read_cells(params["notebookDocument"]["cells"]),
          .opened = read_buffers(params["cellTextDocuments"])};
}

NotebookChange read_notebook_change(const Field& change) {
  const Field cells = change["cells"];
  NotebookChange result{.updated = read_cells(cells["data"])};
  if (const Field structure = cells["structure"]; structure.is_present()) {
    result.start = structure["array"]["start"].count();
    result.deleted = structure["array"]["deleteCount"].count();
    result.inserted = read_cells(structure["array"]["cells"]);
    result.opened = read_buffers(structure["didOpen"]);
    for (const Field& closed : structure["didClose"].items_if_present())
      result.closed.push_back(closed["uri"].text());
  }
  for (const Field& content : cells["textContent"].items_if_present())
    result.edits.push_back(read_buffer_change(content["document"], content["changes"]));
  return result;
}

CodeActionQuery read_code_action_query(const Field& params) {
  const Field context = params["context"];
  CodeActionQuery query{.range = read_range(params["range"]),
                        .is_automatic = context["triggerKind"].raw() == kAutomaticTrigger};
  if (context["only"].is_present()) {
    query.only.emplace();
    for (const Field& kind : context["only"].items()) query.only->push_back(kind.text());
  }
  return query;
}

}  // namespace torchleak::lsp
