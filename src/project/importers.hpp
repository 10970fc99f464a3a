#pragma once

#include <vector>

#include "project/project.hpp"

namespace torchleak {

/// `files` and every member that imports one of them, directly or not: all who can call into them.
/// Imports are found in the text, without parsing.
std::vector<const File*> with_importers(const Project& project, std::vector<const File*> files,
                                        unsigned jobs);

}  // namespace torchleak
