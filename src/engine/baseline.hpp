#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "engine/finding.hpp"

namespace torchleak {

/// The findings that a team has accepted for now. docs/adopting.md describes the file.
class Baseline {
 public:
  /// An entry has no line number, so that it survives edits around it.
  struct Entry {
    /// Relative to the baseline's folder.
    std::string path;
    std::string code;
    std::string scope;
    std::string loop;
    std::string text;
    /// Digests of the statements on each side, which only choose between findings that are otherwise alike.
    std::string neighbours;

    auto operator<=>(const Entry&) const = default;
  };

  /// Empty. `file` is absolute.
  explicit Baseline(std::filesystem::path file) : file_(std::move(file)) {}
  /// Both throw UsageError.
  static Baseline load(const std::filesystem::path& file);
  static Baseline parse(const std::filesystem::path& file, std::string_view text);

  /// Each entry hides one finding at most. Returns how many were hidden.
  std::size_t hide(std::vector<Finding>& findings) const;

  /// Replaces the entries that `was_checked` holds for, and those of files that are gone.
  void record(const std::vector<Finding>& findings,
              const std::function<bool(const std::filesystem::path&, std::string_view code)>& was_checked);
  std::size_t size() const { return entries_.size(); }
  std::string text() const;

 private:
  Entry entry_for(const Finding& finding) const;

  std::filesystem::path file_;
  std::vector<Entry> entries_;
};

}  // namespace torchleak
