#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace torchleak::lsp {

/// The absolute path that a `file:` URI names on this machine. Nothing for any other URI.
std::optional<std::filesystem::path> path_of_uri(std::string_view uri);

std::string uri_of_path(const std::filesystem::path& path);

/// One spelling for all the ways in which clients write a file's URI. Other URIs are opaque, and stay as they
/// are.
std::string normal_uri(std::string_view uri);

}  // namespace torchleak::lsp
