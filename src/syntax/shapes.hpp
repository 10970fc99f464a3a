#pragma once

#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "syntax/node.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

/// A logical line without the spelling of its atoms. Most lines have the shape of an earlier one,
/// and the parser would give them the same tree, so the process keeps one tree for each shape.
/// Safe to use from any thread.
class LineShape {
 public:
  /// `source` is the text that the outline was made from.
  LineShape(const Outline& outline, std::string_view source, Span line);

  /// The nodes that were remembered for this shape, made anew for this line.
  std::optional<Nodes> recall(std::pmr::memory_resource& arena) const;
  /// `nodes` are what this line was parsed to, and may hold null.
  void remember(Nodes nodes) const;

  std::uint32_t begin() const { return begin_; }

 private:
  std::string_view source_;
  std::uint32_t begin_;
  /// Empty when the line's tree could depend on more than its shape.
  std::string key_;
  /// Where each token begins and ends, in turn.
  std::vector<std::uint32_t> edges_;
};

}  // namespace torchleak
