#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "source/text.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

/// One name in the code, with what stands on each side of it.
struct Token {
  Word word = 0;
  /// The same for every use of the name in its file, and less than `Words::symbols().size()`.
  std::uint32_t symbol = 0;
  Span span;
  /// The nearest character that is no space: 'a' before it for another name, and 0 at an end of the line.
  char before = 0;
  char after = 0;
  /// How many brackets are open.
  std::uint8_t depth = 0;
  /// Its brackets are followed by a call, as in `name[i](x)`.
  bool is_result_called = false;
};
using Tokens = std::span<const Token>;

/// The names of one logical line.
struct Sentence {
  const LogicalLine* line = nullptr;
  Tokens tokens;
  /// The first name, unless punctuation comes before it. `async` is left out.
  Word keyword = 0;
  /// The offset of the last `=` that assigns; 0 without one.
  std::uint32_t assignment = 0;
  bool is_augmented = false;
  bool compares = false;
};

/// A file's code as lines of names.
class Words {
 public:
  explicit Words(const Outline& outline);

  const std::vector<Sentence>& sentences() const { return sentences_; }
  /// Each distinct name.
  const std::vector<Word>& symbols() const { return symbols_; }
  std::string_view text(Span span) const { return outline_.code(span); }
  /// Some line does not look like Python, so parsing may find an error.
  bool may_be_broken() const { return may_be_broken_; }

 private:
  void split(Sentence& sentence);
  void read_punctuation(Sentence& sentence, std::uint32_t at, char previous, int& depth);
  void note_result_called(const Sentence& sentence, int depth);
  std::uint32_t symbol_of(Word word);

  const Outline& outline_;
  std::vector<Token> tokens_;
  std::vector<Sentence> sentences_;
  std::vector<Word> symbols_;
  /// Open addressing over `symbols_`, with 0 for a free slot and so each index one higher.
  std::vector<std::uint32_t> slots_;
  bool may_be_broken_ = false;
};

bool is_keyword(Word word);

}  // namespace torchleak
