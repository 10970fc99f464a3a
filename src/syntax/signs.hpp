#pragma once

#include <array>

#include "syntax/survey.hpp"
#include "syntax/words.hpp"

namespace torchleak {

/// What a name is to its whole file.
struct NameRole {
  /// The name that it was imported under, before `as`; 0 for the others.
  Word meaning = 0;
  bool is_global = false;
  bool is_global_variable = false;
  bool is_defined = false;
  bool is_assigned_attribute = false;
  bool makes_network = false;
};

/// Reads the signs of one unit after another, and lists their references.
class SignReader {
 public:
  /// `roles` has an entry for each symbol of `words`.
  SignReader(const Words& words, const std::vector<NameRole>& roles, std::vector<Reference>& references)
      : words_(words), roles_(roles), references_(references), locals_(roles.size()) {}

  sign::Set read(std::span<const Sentence> sentences, bool is_method);

 private:
  /// What a variable may stand for, from the least lasting.
  enum class Holds : std::uint8_t { Unbound, Function, Fresh, Argument, State };

  /// What a name is to the unit being read.
  struct Local {
    std::uint32_t unit = 0;
    Holds holds = Holds::Unbound;
    /// Its value goes into a result, from the line being read on.
    bool is_live = false;
    bool is_returned = false;
    bool is_network = false;
    /// For each way to refer to it, the index of its reference, plus one.
    std::array<std::uint32_t, 4> references{};
  };

  Local& local(const Token& token) {
    Local& found = locals_[token.symbol];
    if (found.unit != unit_) found = {unit_};
    return found;
  }
  Word meaning_of(const Token& token) const;
  Holds root_of(Tokens tokens, std::size_t at);

  void bind_names(const Sentence& sentence);
  void bind_parameters(const Sentence& header);
  void note_changes(const Sentence& sentence, bool in_loop);
  void note_change_to(Holds holder);

  bool is_handed_on(const Sentence& sentence);
  void note_kept_result(const Sentence& sentence);
  void read_names(const Sentence& sentence, bool is_dropped);
  void read_call(Tokens tokens, std::size_t at, bool is_dropped);
  void note_forward(Tokens tokens, std::size_t callee, bool is_dropped);
  Reference* refer(Tokens tokens, std::size_t at, Word assigned);

  const Words& words_;
  const std::vector<NameRole>& roles_;
  std::vector<Reference>& references_;
  std::vector<Local> locals_;
  std::uint32_t unit_ = 0;
  Word self_ = 0;
  sign::Set signs_ = 0;
  bool drops_inner_result_ = false;
};

}  // namespace torchleak
