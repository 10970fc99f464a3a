#pragma once

#include <string>
#include <vector>

#include "engine/finding.hpp"

namespace torchleak {

/// A file's bytes as fixes change them. Each line knows which line of the original it is, for the diff.
class Draft {
 public:
  explicit Draft(std::string bytes);

  const std::string& original() const { return original_; }
  std::string bytes() const;

  /// `file` holds the draft's present bytes, and `edits` are in order. Every other byte stays as it is.
  /// Throws SourceError, and changes nothing, if the result would not be what the edits mean or would not
  /// parse.
  void apply(const File& file, const std::vector<Edit>& edits);

  /// In the unified format.
  std::string diff(const std::string& name) const;

 private:
  static constexpr std::size_t kNew = std::string::npos;
  struct Line {
    std::string bytes;
    std::size_t origin = kNew;
  };

  void replace(std::size_t begin, std::size_t end, const std::string& bytes);

  std::string original_;
  std::vector<Line> lines_;
};

}  // namespace torchleak
