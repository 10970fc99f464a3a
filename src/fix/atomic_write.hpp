#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace torchleak {

/// Makes or replaces a file in one step, through symbolic links, and keeps its permissions and owner.
/// With `expected`, a file that holds anything else is left alone. Throws SourceError, with the file
/// untouched.
void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      std::optional<std::string_view> expected = std::nullopt);

}  // namespace torchleak
