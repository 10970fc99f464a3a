#include "source/cell_strings.hpp"

#include <nlohmann/json.hpp>

namespace torchleak {
namespace {

using nlohmann::json;

/// The JSON parser does not tell where it is, so its input does.
struct TellingIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char* at;
  const char** furthest;

  reference operator*() const { return *at; }
  TellingIterator& operator++() {
    *furthest = ++at;
    return *this;
  }
  bool operator==(const TellingIterator& other) const { return at == other.at; }
};

/// The inside of the string whose closing quote is the last character of `text`.
std::string_view string_ending(std::string_view text) {
  text.remove_suffix(1);
  for (std::size_t quote = text.rfind('"');; quote = text.rfind('"', quote - 1)) {
    const std::size_t backslashes = quote - 1 - text.find_last_not_of('\\', quote - 1);
    if (backslashes % 2 == 0) return text.substr(quote + 1);
  }
}

}  // namespace

std::vector<CellStrings> find_cell_strings(std::string_view bytes) {
  std::vector<CellStrings> cells;
  const char* furthest = bytes.data();
  // The key that leads to each depth; empty inside an array.
  std::vector<std::string> keys;
  const auto on_event = [&](int level, json::parse_event_t event, json& parsed) {
    const auto depth = static_cast<std::size_t>(level);
    keys.resize(depth + 1);
    if (event == json::parse_event_t::key) keys[depth] = parsed.get<std::string>();
    const std::size_t list = keys.size() > 1 && keys[1] == "worksheets" ? 3 : 1;  // nbformat 3
    if (depth <= list || keys[list] != "cells") return true;
    if (depth == list + 1 && event == json::parse_event_t::object_start) cells.emplace_back();
    const bool is_source = depth >= list + 2 && (keys[list + 2] == "source" || keys[list + 2] == "input");
    if (is_source && event == json::parse_event_t::value && parsed.is_string() && !cells.empty()) {
      cells.back().pieces.push_back(string_ending({bytes.data(), furthest}));
      cells.back().is_list = depth > list + 2;
    }
    return true;
  };
  const json ignored = json::parse(TellingIterator{bytes.data(), &furthest},
                                   TellingIterator{bytes.data() + bytes.size(), &furthest}, on_event, false);
  return cells;
}

}  // namespace torchleak
