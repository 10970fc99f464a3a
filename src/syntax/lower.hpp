#pragma once

#include <memory_resource>

#include "syntax/excerpt.hpp"
#include "syntax/node.hpp"

namespace torchleak {

struct Lowered {
  /// A Block, or null when the excerpt does not parse.
  const Node* block = nullptr;
  std::uint32_t error_offset = 0;
  bool yields = false;

  /// What a line came to: a simple statement, which may be null, or the parts of a header.
  struct Line {
    std::uint32_t begin = 0;
    Nodes nodes;
  };
  std::vector<Line> lines;
};

/// Parses an excerpt with tree-sitter and builds our own tree in `arena`. Its texts point into `source`.
Lowered parse_and_lower(const Excerpt& excerpt, std::string_view source, std::pmr::memory_resource& arena);

}  // namespace torchleak
