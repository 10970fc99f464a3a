#pragma once

#include <memory_resource>
#include <string_view>

#include "syntax/node.hpp"

namespace torchleak {

/// Finds the atoms of one line: names, dotted names, numbers, plain strings and constants. The grammar treats
/// them alike, so each is given to the parser as one name, and read from the source afterwards.
class AtomFinder {
 public:
  /// `code` is masked, and ends where the line does.
  AtomFinder(std::string_view code, std::size_t line_begin);

  /// Where the atom that starts at `at` ends; 0 when none does. Ask for each name, digit and quote in turn.
  std::size_t end_of_atom(std::size_t at);

 private:
  std::size_t end_of_string(std::size_t at, std::size_t quote);
  std::size_t end_of_number(std::size_t at) const;
  std::size_t end_of_dotted_name(std::size_t end) const;

  std::string_view code_;
  /// False in a pattern, and from a format string or a pair of strings on.
  bool is_finding_;
};

/// The names that the grammar tells apart from the others.
bool is_reserved(std::string_view name);

const Node* make_atom(std::string_view source, Span where, std::pmr::memory_resource& arena);

}  // namespace torchleak
