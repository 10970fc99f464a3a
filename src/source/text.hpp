#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace torchleak {

/// Bytes above ASCII count, since Python names may hold any letter.
constexpr bool is_name_char(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_quote(char c) { return c == '"' || c == '\''; }

constexpr bool is_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

/// The hash of a name.
using Word = std::uint32_t;

constexpr Word extended(Word hash, char c) { return (hash ^ static_cast<unsigned char>(c)) * 16777619U; }

constexpr Word word_of(std::string_view name) {
  Word hash = 2166136261U;
  for (const char c : name) hash = extended(hash, c);
  return hash;
}

/// The first offset from `at` on that holds no space. Blanked strings and comments make long runs of them.
inline std::size_t skip_spaces(std::string_view text, std::size_t at) {
  constexpr std::string_view kRun = "        ";
  while (at + kRun.size() <= text.size() && std::memcmp(&text[at], kRun.data(), kRun.size()) == 0)
    at += kRun.size();
  while (at < text.size() && text[at] == ' ') ++at;
  return at;
}

/// Like `text.find`, which stops at every first letter and so is several times slower on a long text.
std::size_t find_in_long_text(std::string_view text, std::string_view part, std::size_t from = 0);

inline bool contains(std::string_view text, std::string_view part) {
  constexpr std::size_t kLong = 256;
  return (text.size() < kLong ? text.find(part) : find_in_long_text(text, part)) != std::string_view::npos;
}

inline bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) { return contains(text, part); });
}

constexpr bool is_one_of(std::string_view text, std::initializer_list<std::string_view> options) {
  return std::find(options.begin(), options.end(), text) != options.end();
}

/// The name that `text` starts with; empty when it starts with something else.
inline std::string_view leading_name(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && is_name_char(text[size])) ++size;
  return {text.data(), size};
}

/// Where `word` next stands as a whole name, or npos.
std::size_t find_word(std::string_view text, std::string_view word, std::size_t from = 0);

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string lower_case(std::string_view text);

/// `a.{b,c}` stands for `a.b` and `a.c`.
std::vector<std::string> expand_braces(const std::string& name);

/// "1 file", "2 files".
std::string counted(std::size_t count, std::string_view noun);

/// The candidate that `word` is most likely a misspelling of; empty when none is close.
std::string_view closest(std::string_view word, const std::vector<std::string_view>& candidates);

/// "; did you mean 'x'?", or `otherwise` when no candidate is close.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates,
                       const std::string& otherwise = {});

}  // namespace torchleak
