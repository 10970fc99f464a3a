#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/rule.hpp"

namespace torchleak {

/// Something that was not checked.
struct Skipped {
  std::filesystem::path path;
  std::string reason;
  /// False when only a part of the file was left out.
  bool is_whole_file = true;
};

struct Analysis {
  std::vector<Finding> findings;
  std::vector<Skipped> skipped;
  std::size_t files_checked = 0;
};

/// Runs every rule, and returns what it finds in `files`. That does not depend on which other files are
/// given.
Analysis analyse(const Project& project, const std::vector<const File*>& files, std::span<const Rule> rules,
                 const Models& models, unsigned jobs);

}  // namespace torchleak
