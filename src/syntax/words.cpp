#include "syntax/words.hpp"

#include <array>

namespace torchleak {
namespace {

constexpr auto kIsNameChar = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = 0; c < table.size(); ++c) table[c] = is_name_char(static_cast<char>(c));
  return table;
}();

constexpr std::size_t kFirstSlots = 1024;
constexpr std::size_t kLookBack = 64;
constexpr std::size_t kBytesPerToken = 10;

bool starts_statement(Word word) {
  switch (word) {
    case word_of("assert"):
    case word_of("break"):
    case word_of("class"):
    case word_of("continue"):
    case word_of("def"):
    case word_of("del"):
    case word_of("pass"):
    case word_of("raise"):
    case word_of("return"):
    case word_of("while"): return true;
    default: return false;
  }
}

bool looks_unfinished(std::string_view code, Word keyword) {
  switch (keyword) {
    case word_of("def"):
    case word_of("class"):
    case word_of("if"):
    case word_of("elif"):
    case word_of("else"):
    case word_of("for"):
    case word_of("while"):
    case word_of("with"):
    case word_of("try"):
    case word_of("except"):
    case word_of("finally"):
      if (!contains(code, ":")) return true;
      break;
    default: break;
  }
  const bool ends_in_dot =
      code.ends_with('.') && code.size() > 1 && !contains(".0123456789", code.substr(code.size() - 2, 1));
  return ends_in_dot || contains("=+-/%&|^<>@~!", code.substr(code.size() - 1)) ||
         contains("=,:/%&|^<>!", code.substr(0, 1)) || (code.ends_with('*') && keyword != word_of("from"));
}

/// Two operands in a row, or a statement's keyword in the middle of another.
bool is_out_of_place(const Token& token, const Token* last) {
  switch (token.before) {
    case 0:
    case ':':
    case ';':
    case '.': return false;
    case 'a': return !is_keyword(token.word) && !is_keyword(last->word);
    case ')':
    case ']':
    case '}': return !is_keyword(token.word) || starts_statement(token.word);
    default: return starts_statement(token.word);
  }
}

}  // namespace

bool is_keyword(Word word) {
  switch (word) {
    case word_of("and"):
    case word_of("as"):
    case word_of("assert"):
    case word_of("async"):
    case word_of("await"):
    case word_of("case"):
    case word_of("class"):
    case word_of("def"):
    case word_of("del"):
    case word_of("elif"):
    case word_of("else"):
    case word_of("except"):
    case word_of("for"):
    case word_of("from"):
    case word_of("global"):
    case word_of("if"):
    case word_of("import"):
    case word_of("in"):
    case word_of("is"):
    case word_of("lambda"):
    case word_of("match"):
    case word_of("nonlocal"):
    case word_of("not"):
    case word_of("or"):
    case word_of("raise"):
    case word_of("return"):
    case word_of("type"):
    case word_of("while"):
    case word_of("with"):
    case word_of("yield"): return true;
    default: return false;
  }
}

Words::Words(const Outline& outline) : outline_(outline), slots_(kFirstSlots) {
  tokens_.reserve(outline.masked.size() / kBytesPerToken);
  sentences_.reserve(outline.lines.size());
  std::vector<std::size_t> ends;
  ends.reserve(outline.lines.size());
  for (const LogicalLine& line : outline.lines) {
    split(sentences_.emplace_back(Sentence{&line}));
    ends.push_back(tokens_.size());
  }
  for (std::size_t i = 0, begin = 0; i < sentences_.size(); begin = ends[i++]) {
    Sentence& sentence = sentences_[i];
    Tokens& tokens = sentence.tokens = Tokens(tokens_).subspan(begin, ends[i] - begin);
    if (!tokens.empty() && tokens[0].before == 0) {
      if (tokens[0].word == word_of("async") && tokens.size() > 1) tokens = tokens.subspan(1);
      sentence.keyword = tokens[0].word;
    }
    may_be_broken_ = may_be_broken_ || sentence.line->fault != nullptr ||
                     looks_unfinished(text(sentence.line->span), sentence.keyword);
  }
}

std::uint32_t Words::symbol_of(Word word) {
  const auto slot_of = [&](Word wanted) -> std::uint32_t& {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = wanted & mask;
    while (slots_[at] != 0 && symbols_[slots_[at] - 1] != wanted) at = (at + 1) & mask;
    return slots_[at];
  };
  std::uint32_t& slot = slot_of(word);
  if (slot != 0) return slot - 1;
  symbols_.push_back(word);
  const auto count = slot = static_cast<std::uint32_t>(symbols_.size());
  if (symbols_.size() * 3 > slots_.size()) {
    slots_.assign(slots_.size() * 4, 0);
    for (std::uint32_t i = 0; i < count; ++i) slot_of(symbols_[i]) = i + 1;
  }
  return count - 1;
}

void Words::split(Sentence& sentence) {
  const char* code = outline_.masked.data();
  const std::uint32_t end = sentence.line->span.end;
  int depth = 0;
  char previous = 0;
  for (std::uint32_t at = sentence.line->span.begin; at < end;) {
    const char c = code[at];
    if (c == ' ' || c == '\t') {
      at = static_cast<std::uint32_t>(skip_spaces(outline_.masked, at + 1));
      continue;
    }
    if (previous == 'a') tokens_.back().after = c;
    if (!kIsNameChar[static_cast<unsigned char>(c)]) {
      read_punctuation(sentence, at++, previous, depth);
      previous = c;
      continue;
    }
    const std::uint32_t begin = at;
    // The text ends in a NUL, and a line in a character that is no part of a name.
    Word word = word_of("");
    for (; kIsNameChar[static_cast<unsigned char>(code[at])]; ++at) word = extended(word, code[at]);
    const Token token{word, symbol_of(word), {begin, at}, previous, 0, static_cast<std::uint8_t>(depth)};
    may_be_broken_ = may_be_broken_ || static_cast<unsigned char>(c) >= 0x80 ||
                     is_out_of_place(token, tokens_.empty() ? nullptr : &tokens_.back());
    tokens_.push_back(token);
    previous = 'a';
  }
}

void Words::note_result_called(const Sentence& sentence, int depth) {
  const auto in_reach = static_cast<std::ptrdiff_t>(std::min(tokens_.size(), kLookBack));
  const auto owner = std::find_if(tokens_.rbegin(), tokens_.rbegin() + in_reach,
                                  [&](const Token& token) { return token.depth <= depth; });
  if (owner != tokens_.rbegin() + in_reach && owner->span.begin >= sentence.line->span.begin)
    owner->is_result_called = true;
}

void Words::read_punctuation(Sentence& sentence, std::uint32_t at, char previous, int& depth) {
  const std::string& code = outline_.masked;
  const auto follows = [&](std::string_view marks) {
    return std::ranges::find(marks, previous) != marks.end();
  };
  switch (code[at]) {
    case '(':
      if (follows("])")) note_result_called(sentence, depth);
      [[fallthrough]];
    case '[':
    case '{': ++depth; break;
    case ')':
    case ']':
    case '}': --depth; [[fallthrough]];
    case ',':
      if (previous != 'a' && (follows("+-%&|^<>") || (code[at] == ',' && follows("(,[{"))))
        may_be_broken_ = true;
      break;
    case '=':
      may_be_broken_ = may_be_broken_ || (previous == '=' && code[at - 1] != '=' && code[at + 1] == ' ');
      if (code[at + 1] == '=' || follows("=!<>")) {
        sentence.compares = true;
      } else if (depth == 0) {
        sentence.assignment = at;
        sentence.is_augmented = follows("+-*/@|");
      }
      break;
    case '<':
    case '>': sentence.compares = sentence.compares || previous != '-'; break;
    case '$':
    case '?':
    case '`': may_be_broken_ = true; break;
    default: break;
  }
}

}  // namespace torchleak
