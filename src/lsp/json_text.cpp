#include "lsp/json_text.hpp"

#include <algorithm>
#include <charconv>

namespace torchleak::lsp {
namespace {

constexpr std::size_t kEscapeSize = 6;

/// The UTF-16 unit of the `\uXXXX` that `text` starts with, or 0.
unsigned escaped_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) return 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeSize, unit, 16);
  return unit;
}

bool is_high_surrogate(unsigned unit) { return (unit & 0xFC00U) == 0xD800U; }
bool is_low_surrogate(unsigned unit) { return (unit & 0xFC00U) == 0xDC00U; }

}  // namespace

std::size_t nesting_of(std::string_view text) {
  std::size_t depth = 0;
  std::size_t deepest = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      deepest = std::max(deepest, ++depth);
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  return deepest;
}

void replace_lone_surrogates(std::string& text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const std::string_view rest = std::string_view(text).substr(at);
    const unsigned unit = escaped_unit(rest);
    if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(rest.substr(kEscapeSize)))) {
      at += kEscapeSize;
    } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
      text.replace(at, kEscapeSize, "\\ufffd");
    }
  }
}

std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20U || c == '"' || c == '\\') {
      result += {'\\', 'u', '0', '0', kDigits[byte >> 4U], kDigits[byte & 0xFU]};
    } else {
      result += c;
    }
  }
  return result + '"';
}

}  // namespace torchleak::lsp
