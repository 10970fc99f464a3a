#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lsp/protocol.hpp"

namespace torchleak::lsp {

/// Converts between byte offsets into UTF-8 text and the protocol's positions. The text must outlive it.
class Lines {
 public:
  Lines(std::string_view text, PositionEncoding encoding);

  /// A position past the end of its line or of the text stands for that end, and one inside a character for
  /// the character's start.
  std::size_t offset_of(Position position) const;
  Position position_of(std::size_t offset) const;

 private:
  std::string_view text_;
  PositionEncoding encoding_;
  std::vector<std::size_t> starts_{0};
};

/// How many columns text takes up.
std::uint32_t width_of(std::string_view text, PositionEncoding encoding);

void apply_change(std::string& text, const Change& change, PositionEncoding encoding);

/// `inserted` has LF line ends, and gets the kind that `text` uses first.
std::string with_line_ends_of(std::string_view text, std::string_view inserted);

}  // namespace torchleak::lsp
