#pragma once

#include <algorithm>
#include <cstddef>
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

constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

constexpr bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) { return contains(text, part); });
}

constexpr bool is_one_of(std::string_view text, std::initializer_list<std::string_view> options) {
  return std::find(options.begin(), options.end(), text) != options.end();
}

/// The name that `text` starts with; empty when it starts with something else.
std::string_view leading_name(std::string_view text);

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
