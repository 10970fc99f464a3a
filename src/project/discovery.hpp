#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace torchleak {

struct UnreadableFolder {
  std::filesystem::path path;
  std::string cause;
};

struct Listing {
  /// Python files and notebooks, sorted.
  std::vector<std::filesystem::path> files;
  std::vector<UnreadableFolder> unreadable;
};

/// An environment, or a tool's own folder.
bool holds_no_user_code(const std::filesystem::path& folder);

/// Leaves out what Git ignores, environments, and tools' own folders. Links to folders are not followed.
Listing list_python_files(const std::filesystem::path& folder, unsigned jobs);

/// The nearest folder at or above `folder` that holds `.git` or settings.
std::optional<std::filesystem::path> find_project_root(const std::filesystem::path& folder);

}  // namespace torchleak
