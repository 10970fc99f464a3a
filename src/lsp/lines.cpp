#include "lsp/lines.hpp"

#include <algorithm>

namespace torchleak::lsp {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

}  // namespace

std::uint32_t width_of(std::string_view text, PositionEncoding encoding) {
  if (encoding == PositionEncoding::Utf8) return static_cast<std::uint32_t>(text.size());
  std::uint32_t width = 0;
  for (const char byte : text) {
    const bool is_pair = encoding == PositionEncoding::Utf16 && static_cast<unsigned char>(byte) >= 0xF0U;
    if (!continues_character(byte)) width += is_pair ? 2 : 1;
  }
  return width;
}

Lines::Lines(std::string_view text, PositionEncoding encoding) : text_(text), encoding_(encoding) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n' || (text[i] == '\r' && !text.substr(i).starts_with("\r\n"))) starts_.push_back(i + 1);
  }
}

std::size_t Lines::offset_of(Position position) const {
  if (position.line >= starts_.size()) return text_.size();
  std::size_t offset = starts_[position.line];
  for (std::uint32_t left = position.character;
       offset < text_.size() && text_[offset] != '\n' && text_[offset] != '\r';) {
    std::size_t size = 1;
    while (offset + size < text_.size() && continues_character(text_[offset + size])) ++size;
    const std::uint32_t width = width_of(text_.substr(offset, size), encoding_);
    if (width > left) break;
    left -= width;
    offset += size;
  }
  return offset;
}

Position Lines::position_of(std::size_t offset) const {
  const auto start = std::ranges::upper_bound(starts_, offset) - 1;
  return {static_cast<std::uint32_t>(start - starts_.begin()),
          width_of(text_.substr(*start, offset - *start), encoding_)};
}

void apply_change(std::string& text, const Change& change, PositionEncoding encoding) {
  if (!change.range) {
    text = change.text;
    return;
  }
  const Lines lines(text, encoding);
  const auto [begin, end] =
      std::minmax({lines.offset_of(change.range->start), lines.offset_of(change.range->end)});
  text.replace(begin, end - begin, change.text);
}

std::string with_line_ends_of(std::string_view text, std::string_view inserted) {
  const std::string_view rest = text.substr(std::min(text.find_first_of("\r\n"), text.size()));
  const std::string_view line_end = rest.starts_with("\r\n") ? "\r\n" : rest.starts_with('\r') ? "\r" : "\n";
  std::string result;
  for (const char& c : inserted) result += c == '\n' ? line_end : std::string_view(&c, 1);
  return result;
}

}  // namespace torchleak::lsp
