#pragma once

#include <memory_resource>
#include <span>

#include "syntax/node.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

using LogicalLines = std::span<const LogicalLine>;

struct Parsed {
  /// A Block, or null when the lines do not parse.
  const Node* block = nullptr;
  std::uint32_t error_offset = 0;
  bool yields = false;
};

struct ParsedHeader {
  bool is_sound = false;
  std::uint32_t error_offset = 0;
  Nodes decorators;
  Nodes parameters;
};

/// Parses chosen lines of a file into `arena`. The texts of the nodes point into `source`.
class Parser {
 public:
  /// What to do with a function: all of it, its header, or only its name.
  enum class Depth : std::uint8_t { Bodies, Headers, Names };

  Parser(const Outline& outline, std::string_view source, std::pmr::memory_resource& arena)
      : outline_(outline), source_(source), arena_(arena) {}

  Parsed parse(LogicalLines lines, Depth depth) const;
  /// The same without the trees of earlier lines, which must give the same result.
  Parsed parse_afresh(LogicalLines lines, Depth depth) const { return attempt(lines, depth, false); }
  /// The lines are those of one function, with its decorators.
  ParsedHeader parse_header(LogicalLines lines) const;
  /// Whether they hold more code than the parser may be given at once.
  bool is_too_large(LogicalLines lines) const;

 private:
  Parsed attempt(LogicalLines lines, Depth depth, bool recalls_shapes) const;
  /// The line of the `def` that starts with the first line, if its header can wait; else null.
  const LogicalLine* deferrable_header(LogicalLines lines) const;
  const Node* outlined_function(Span span) const;

  const Outline& outline_;
  std::string_view source_;
  std::pmr::memory_resource& arena_;
};

}  // namespace torchleak
