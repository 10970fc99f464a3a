#include "source/unicode.hpp"

#include <utf8proc.h>

namespace torchleak {
namespace {

constexpr utf8proc_int32_t kInvalid = -1;

template <typename Visit>
void for_each_code_point(std::string_view text, Visit visit) {
  while (!text.empty()) {
    utf8proc_int32_t code = kInvalid;
    const utf8proc_ssize_t length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                                     static_cast<utf8proc_ssize_t>(text.size()), &code);
    const std::size_t size = length > 0 ? static_cast<std::size_t>(length) : 1;
    visit(length > 0 ? code : kInvalid, text.substr(0, size));
    text.remove_prefix(size);
  }
}

bool is_unsafe(utf8proc_int32_t code) {
  const bool reorders_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code == kInvalid || reorders_text || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

}  // namespace

std::size_t count_code_points(std::string_view text) {
  std::size_t count = 0;
  for_each_code_point(text, [&](utf8proc_int32_t, std::string_view) { ++count; });
  return count;
}

std::u16string to_utf16(std::string_view text) {
  constexpr utf8proc_int32_t kFirstAstral = 0x10000;
  std::u16string units;
  for_each_code_point(text, [&](utf8proc_int32_t code, std::string_view) {
    if (code < kFirstAstral)
      return units.push_back(code == kInvalid ? u'\uFFFD' : static_cast<char16_t>(code));
    units.push_back(static_cast<char16_t>(0xD800 + ((code - kFirstAstral) >> 10)));
    units.push_back(static_cast<char16_t>(0xDC00 + (code & 0x3FF)));
  });
  return units;
}

std::string printable(std::string_view text) {
  std::string out;
  for_each_code_point(text, [&](utf8proc_int32_t code, std::string_view bytes) {
    if (code == '\t') {
      out += "    ";
    } else {
      out += is_unsafe(code) ? "\uFFFD" : bytes;
    }
  });
  return out;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  for_each_code_point(text, [&](utf8proc_int32_t code, std::string_view) {
    width += code == kInvalid ? 1 : static_cast<std::size_t>(utf8proc_charwidth(code));
  });
  return width;
}

}  // namespace torchleak
