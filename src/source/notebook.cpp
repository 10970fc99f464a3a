#include "source/notebook.hpp"

#include <nlohmann/json.hpp>

#include "source/encoding.hpp"
#include "source/source_file.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

using nlohmann::json;

const json& member(const json& value, std::initializer_list<const char*> path) {
  static const json missing;
  const json* current = &value;
  for (const char* key : path) {
    const auto found = current->find(key);
    if (found == current->end()) return missing;
    current = &*found;
  }
  return *current;
}

/// nbformat allows a string or a list of strings.
std::string joined(const json& source) {
  if (source.is_string()) return source.get<std::string>();
  std::string text;
  for (const json& piece : source) {
    if (piece.is_string()) text += piece.get_ref<const std::string&>();
  }
  return text;
}

bool is_python(const std::string& language) {
  return language.empty() || contains(lower_case(language), "python");
}

/// Most `%%` magics hand the cell to another program.
bool runs_as_python(std::string_view code) {
  code = trim(code);
  return !code.starts_with("%%") ||
         is_one_of(leading_name(code.substr(2)),
                   {"capture", "debug", "ipytest", "prun", "pypy", "python", "python3", "time", "timeit"});
}

const json& cell_list(const json& notebook) {
  const json& worksheets = member(notebook, {"worksheets"});  // nbformat 3
  return member(worksheets.is_array() && !worksheets.empty() ? worksheets[0] : notebook, {"cells"});
}

/// Pictures are most of a notebook's bytes.
std::string without_pictures(std::string_view bytes) {
  std::string text;
  for (std::size_t key = bytes.find("\"image/"); key != std::string_view::npos;
       key = bytes.find("\"image/")) {
    const std::size_t key_end = bytes.find('"', key + 1);
    const bool is_key = key > 0 && bytes[key - 1] != '\\' && key_end != std::string_view::npos &&
                        bytes.substr(key_end).starts_with(R"(": ")");
    const std::size_t begin = is_key ? key_end + 4 : key + 1;
    const std::size_t end = is_key ? bytes.find('"', begin) : std::string_view::npos;
    text += bytes.substr(0, begin);
    bytes.remove_prefix(end != std::string_view::npos && bytes[end - 1] != '\\' ? end : begin);
  }
  return text.append(bytes);
}

}  // namespace

std::vector<CodeCell> python_cells(std::string_view bytes) {
  require_text(bytes);
  if (trim(bytes).empty()) return {};
  json notebook = json::parse(without_pictures(bytes), nullptr, false);
  try {
    // The whole file is parsed only to say where it is wrong.
    if (notebook.is_discarded()) notebook = json::parse(bytes);
  } catch (const json::parse_error& error) {
    throw SourceError("not a notebook: its JSON is invalid at byte " + std::to_string(error.byte));
  } catch (const json::exception&) {
    throw SourceError("not a notebook: its JSON holds a number that is out of range");
  }
  const json& cells = cell_list(notebook);
  if (!cells.is_array()) throw SourceError("not a notebook: it has no list of cells");

  std::string language = joined(member(notebook, {"metadata", "language_info", "name"}));
  if (language.empty()) language = joined(member(notebook, {"metadata", "kernelspec", "language"}));
  if (!is_python(language)) return {};

  std::vector<CodeCell> result;
  std::uint32_t number = 0;
  for (const json& cell : cells) {
    ++number;
    if (member(cell, {"cell_type"}) != "code") continue;
    if (!is_python(joined(member(cell, {"metadata", "vscode", "languageId"})))) continue;
    std::string code = joined(member(cell, {cell.contains("source") ? "source" : "input"}));
    if (runs_as_python(code)) result.push_back({number, std::move(code)});
  }
  return result;
}

}  // namespace torchleak
