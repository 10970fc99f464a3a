#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "syntax/node.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

/// Chosen logical lines, copied together for the parser, and the way back to the file's offsets.
/// The parser's time goes on tokens, so each atom is written as one letter.
class Excerpt {
 public:
  explicit Excerpt(const Outline& outline) : outline_(outline) {}

  void add(const LogicalLine& line);
  /// Adds a `def` line with a placeholder for its body, which ends at `body_end` in the file.
  void add_header(const LogicalLine& line, std::uint32_t body_end);
  /// Adds a statement whose node is at hand. Those that follow each other share one placeholder.
  void add_known(const LogicalLine& line, const Node* statement);
  /// Adds `stand_in` for the header of a block, whose parts are at hand.
  void add_known_header(const LogicalLine& line, std::string_view stand_in, Nodes parts);
  /// Rewrites valid Python that the grammar rejects. False when there was none.
  bool repair();

  const std::string& text() const { return text_; }
  std::uint32_t file_offset(std::uint32_t offset) const;
  /// Where the body that was left out of the line at `offset` ends; 0 when none was.
  std::uint32_t omitted_body_end(std::uint32_t offset) const { return piece_at(offset).body_end; }
  /// The nodes that the line at `offset` stands for; none when it is written out.
  Nodes known(std::uint32_t offset) const;
  /// Whether it is one placeholder for known statements, which leaves the parser nothing to do.
  bool is_all_known() const { return pieces_.size() == 1 && !known_.empty() && text_ == "pass\n"; }

 private:
  /// The text from `begin` on is that of `source`, which ends where its line does.
  struct Piece {
    std::uint32_t begin = 0;
    Span source;
    std::uint32_t body_end = 0;
    /// Its part of `known_`.
    std::uint32_t first_known = 0;
    std::uint32_t known_count = 0;
  };

  void begin_line(const LogicalLine& line);
  void copy(Span line);
  const Piece& piece_at(std::uint32_t offset) const;

  const Outline& outline_;
  std::string text_;
  std::vector<Piece> pieces_;
  std::vector<const Node*> known_;
  std::vector<std::uint32_t> indents_;
  /// Lowering asks for neighbouring offsets.
  mutable std::size_t last_piece_ = 0;
};

}  // namespace torchleak
