#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchleak {

/// Path patterns in the syntax of `.gitignore`, relative to one folder.
class Patterns {
 public:
  Patterns() = default;
  explicit Patterns(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void add(std::string_view line);
  /// Also takes `{a,b}`, which Git does not.
  void add_glob(const std::string& glob);
  bool empty() const { return patterns_.empty(); }

  /// The verdict of the last pattern that matches this very path; nothing when none does.
  std::optional<bool> verdict(const std::filesystem::path& path, bool is_folder) const;
  /// Whether the path, or a folder above it, matches.
  bool covers(const std::filesystem::path& path, bool is_folder = false) const;

 private:
  struct Pattern {
    std::vector<std::string> parts;
    bool negated = false;
    bool folders_only = false;
    bool anchored = false;
  };

  std::filesystem::path folder_;
  std::vector<Pattern> patterns_;
};

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace torchleak
