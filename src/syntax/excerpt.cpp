#include "syntax/excerpt.hpp"

#include <algorithm>

#include "source/text.hpp"

namespace torchleak {
namespace {

/// Blanks the square brackets that open at `at`, with their contents.
void blank_brackets(std::string& text, std::size_t at) {
  int depth = 0;
  do {
    if (text[at] == '[') ++depth;
    if (text[at] == ']') --depth;
    text[at++] = ' ';
  } while (depth > 0 && at < text.size() && text[at] != '\n');
}

}  // namespace

void Excerpt::add(const LogicalLine& line) {
  // One space a level: the grammar counts tabs differently from Python.
  while (!indents_.empty() && indents_.back() >= line.indent) indents_.pop_back();
  text_.append(indents_.size(), ' ');
  indents_.push_back(line.indent);
  pieces_.push_back({static_cast<std::uint32_t>(text_.size()), line.span});
  text_.append(outline_.masked, line.span.begin, line.span.end - line.span.begin);
  text_ += '\n';
}

void Excerpt::add_header(const LogicalLine& line, std::uint32_t body_end) {
  add(line);
  text_.insert(text_.size() - 1, "0");
  pieces_.back().body_end = body_end;
}

bool Excerpt::repair() {
  const std::string before = text_;
  char previous = 0;
  for (std::size_t i = 0; i + 1 < text_.size(); ++i) {
    const bool star_before_bracket = text_[i] == '*' && (text_[i + 1] == '(' || text_[i + 1] == '[');
    if (star_before_bracket && (previous == ',' || previous == '[' || previous == '=' || previous == 'n')) {
      text_[i] = '+';  // A unary plus reads as "something made from this".
    }
    if (text_[i] != ' ') previous = text_[i];
  }
  for (const Piece& piece : pieces_) {
    const std::string_view line =
        std::string_view(text_).substr(piece.begin, piece.source.end - piece.source.begin);
    const std::string_view keyword = leading_name(line);
    if (line.starts_with("lazy import ") || line.starts_with("lazy from ")) {
      text_.replace(piece.begin, keyword.size(), "0  ;");
    } else if (is_one_of(keyword, {"def", "class", "type", "async"})) {
      // Type parameters may have defaults.
      const std::size_t bracket = line.find_first_of("([:=");
      if (bracket != std::string_view::npos && line[bracket] == '[')
        blank_brackets(text_, piece.begin + bracket);
    }
  }
  return text_ != before;
}

const Excerpt::Piece& Excerpt::piece_at(std::uint32_t offset) const {
  const auto after = std::ranges::upper_bound(pieces_, offset, {}, &Piece::begin);
  return after == pieces_.begin() ? pieces_.front() : *(after - 1);
}

std::uint32_t Excerpt::file_offset(std::uint32_t offset) const {
  const Piece& piece = piece_at(offset);
  return std::min(piece.source.begin + (offset - piece.begin), piece.source.end);
}

}  // namespace torchleak
