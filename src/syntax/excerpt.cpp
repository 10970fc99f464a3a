#include "syntax/excerpt.hpp"

#include <algorithm>
#include <utility>

#include "source/text.hpp"
#include "syntax/atoms.hpp"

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

void Excerpt::begin_line(const LogicalLine& line) {
  // One space a level: the grammar counts tabs differently from Python.
  while (!indents_.empty() && indents_.back() >= line.indent) indents_.pop_back();
  text_.append(indents_.size(), ' ');
  indents_.push_back(line.indent);
  pieces_.push_back({static_cast<std::uint32_t>(text_.size()), line.span});
}

void Excerpt::copy(Span line) {
  const std::string_view code = std::string_view(outline_.masked).substr(0, line.end);
  std::size_t at = line.begin;
  const auto skip_to = [&](std::size_t next) {
    if (next != at)
      pieces_.push_back(
          {static_cast<std::uint32_t>(text_.size()), {static_cast<std::uint32_t>(next), line.end}});
    at = next;
  };
  for (AtomFinder atoms(code, at); at < code.size();) {
    const char c = code[at];
    if (!is_name_char(c) && !is_quote(c)) {
      text_ += code[at++];
      if (c == ' ') skip_to(skip_spaces(code, at));
      continue;
    }
    const std::string_view word =
        code.substr(at, std::max<std::size_t>(leading_name(code.substr(at)).size(), 1));
    const std::size_t end = atoms.end_of_atom(at);
    // The grammar has to see a name that it may reject.
    if (end == 0 || (end == at + word.size() && !is_ascii(word))) {
      text_ += word;
      at += word.size();
    } else {
      text_ += 'n';
      ++at;
      skip_to(end);
    }
  }
}

void Excerpt::add(const LogicalLine& line) {
  begin_line(line);
  copy(line.span);
  text_ += '\n';
}

void Excerpt::add_header(const LogicalLine& line, std::uint32_t body_end) {
  const std::size_t first = pieces_.size();
  add(line);
  text_.insert(text_.size() - 1, "pass");
  pieces_[first].body_end = pieces_.back().body_end = body_end;
}

void Excerpt::add_known(const LogicalLine& line, const Node* statement) {
  if (pieces_.empty() || pieces_.back().known_count == 0 || pieces_.back().body_end == 0 ||
      indents_.back() != line.indent) {
    begin_line({{line.span.begin, line.span.begin}, line.indent});
    pieces_.back().first_known = static_cast<std::uint32_t>(known_.size());
    text_ += "pass\n";
  }
  pieces_.back().body_end = std::max(line.span.end, statement != nullptr ? statement->span.end : 0);
  ++pieces_.back().known_count;
  known_.push_back(statement);
}

void Excerpt::add_known_header(const LogicalLine& line, std::string_view stand_in, Nodes parts) {
  begin_line(line);
  pieces_.back().first_known = static_cast<std::uint32_t>(known_.size());
  pieces_.back().known_count = static_cast<std::uint32_t>(parts.size());
  known_.insert(known_.end(), parts.begin(), parts.end());
  text_.append(stand_in) += '\n';
}

Nodes Excerpt::known(std::uint32_t offset) const {
  const Piece& piece = piece_at(offset);
  return Nodes(known_).subspan(piece.first_known, piece.known_count);
}

bool Excerpt::repair() {
  const std::string before = text_;
  char previous = 0;
  for (std::size_t i = 0; i + 1 < text_.size(); ++i) {
    const bool star_before_bracket = text_[i] == '*' && (text_[i + 1] == '(' || text_[i + 1] == '[');
    const bool follows_keyword =
        star_before_bracket && (trim(std::string_view(text_).substr(0, i)).ends_with("return") ||
                                trim(std::string_view(text_).substr(0, i)).ends_with(" in"));
    if (star_before_bracket && (previous == ',' || previous == '[' || previous == '=' || follows_keyword)) {
      text_[i] = '+';  // A unary plus reads as "something made from this".
    }
    if (text_[i] != ' ') previous = text_[i];
  }
  for (const std::string_view indented : split(before, '\n')) {
    const std::string_view line = trim(indented);
    const auto begin = static_cast<std::size_t>(line.data() - before.data());
    const std::string_view keyword = leading_name(line);
    if (line.starts_with("lazy import ") || line.starts_with("lazy from ")) {
      text_.replace(begin, keyword.size(), "0  ;");
    } else if (is_one_of(keyword, {"def", "class", "type", "async"})) {
      // Type parameters may have defaults.
      const std::size_t bracket = line.find_first_of("([:=");
      if (bracket != std::string_view::npos && line[bracket] == '[') blank_brackets(text_, begin + bracket);
    }
  }
  return text_ != before;
}

const Excerpt::Piece& Excerpt::piece_at(std::uint32_t offset) const {
  const bool is_in_last = pieces_[last_piece_].begin <= offset &&
                          (last_piece_ + 1 == pieces_.size() || offset < pieces_[last_piece_ + 1].begin);
  if (!is_in_last) {
    const auto after = std::ranges::upper_bound(pieces_, offset, {}, &Piece::begin);
    last_piece_ = after == pieces_.begin() ? 0 : static_cast<std::size_t>(after - pieces_.begin() - 1);
  }
  return pieces_[last_piece_];
}

std::uint32_t Excerpt::file_offset(std::uint32_t offset) const {
  const Piece& piece = piece_at(offset);
  const std::uint32_t in_file = piece.source.begin + (offset - piece.begin);
  return in_file <= piece.source.end ? in_file : std::max(piece.source.end, piece.body_end);
}

}  // namespace torchleak
