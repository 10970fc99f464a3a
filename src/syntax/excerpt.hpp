#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "syntax/prepass.hpp"

namespace torchleak {

/// Chosen logical lines, copied together for the parser, and the way back to the file's offsets.
class Excerpt {
 public:
  explicit Excerpt(const Outline& outline) : outline_(outline) {}

  void add(const LogicalLine& line);
  /// Adds a `def` line with a placeholder for its body, which ends at `body_end` in the file.
  void add_header(const LogicalLine& line, std::uint32_t body_end);
  /// Rewrites valid Python that the grammar rejects. False when there was none.
  bool repair();

  const std::string& text() const { return text_; }
  std::uint32_t file_offset(std::uint32_t offset) const;
  /// Where the body that was left out of the line at `offset` ends; 0 when none was.
  std::uint32_t omitted_body_end(std::uint32_t offset) const { return piece_at(offset).body_end; }

 private:
  struct Piece {
    std::uint32_t begin = 0;
    Span source;
    std::uint32_t body_end = 0;
  };

  const Piece& piece_at(std::uint32_t offset) const;

  const Outline& outline_;
  std::string text_;
  std::vector<Piece> pieces_;
  std::vector<std::uint32_t> indents_;
};

}  // namespace torchleak
