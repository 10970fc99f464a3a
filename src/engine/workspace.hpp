#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis.hpp"
#include "project/patterns.hpp"

namespace torchleak {

/// What the user asked to have checked.
struct Request {
  std::vector<std::filesystem::path> paths;
  /// Contents that stand in for files, by absolute path: standard input, unsaved buffers.
  std::map<std::filesystem::path, std::string> buffers;
  Patterns excludes;
  /// Excludes also apply to files that are named outright.
  bool force_exclude = false;
  unsigned jobs = 1;
};

/// The projects that a request's paths belong to. Findings point into it, so it must outlive them.
class Workspace {
 public:
  /// Throws UsageError for a path that does not exist.
  explicit Workspace(Request request);

  Analysis check(std::span<const Rule> rules) const;
  /// The project that holds a file which was asked for, and that file. Nulls for any other path.
  std::pair<const Project*, const File*> find(const std::filesystem::path& path) const;
  /// The library models in force for a project.
  const Models& models_of(const Project& project) const;

 private:
  struct Part {
    std::unique_ptr<Project> project;
    std::vector<const File*> checked;
  };

  void add_folder(const std::filesystem::path& folder);
  void add_file(const std::filesystem::path& path);
  Part& part_at(const std::filesystem::path& root, bool search_for_callers);
  const File& add_member(Part& part, const std::filesystem::path& path);

  Request request_;
  std::map<std::filesystem::path, Part> parts_;
  std::vector<Skipped> unreadable_;
};

/// Absolute, without `.`, `..` or a trailing slash.
std::filesystem::path normal_path(const std::filesystem::path& path);

}  // namespace torchleak
