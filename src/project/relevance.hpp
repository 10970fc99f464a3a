#pragma once

#include <unordered_map>
#include <vector>

#include "project/project.hpp"

namespace torchleak {

/// Which functions and classes of a project could give or change a finding, judged by their words and by the
/// words of what they call. The others are parsed only if something relevant calls them.
class Relevance {
 public:
  enum class Level : std::uint8_t { None, Faint, Clear };

  /// Everything is relevant.
  Relevance() = default;
  /// `effects` are the signs that make code relevant by themselves.
  Relevance(const Project& project, sign::Set effects, unsigned jobs);

  bool covers(const File& file) const;
  /// That of the function or class around an offset. `Faint` is a possible forward pass and nothing else.
  Level level(const File& file, std::uint32_t offset) const;

 private:
  std::unordered_map<const File*, std::vector<Level>> units_;
};

}  // namespace torchleak
