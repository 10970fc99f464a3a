#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "facts/site.hpp"
#include "source/layout.hpp"

namespace torchleak {

/// Lines and columns count from 1, columns in UTF-16 units.
struct Region {
  std::size_t line = 1;
  std::size_t column = 1;
  std::size_t end_line = 1;
  std::size_t end_column = 1;
};

/// A file as a code host shows it. For a notebook that is its JSON.
class HostedFile {
 public:
  explicit HostedFile(const File& file);
  HostedFile(const HostedFile&) = delete;
  HostedFile& operator=(const HostedFile&) = delete;
  ~HostedFile() = default;

  Region region(Span span) const;
  /// GitHub's `primaryLocationLineHash`.
  std::string line_hash(std::size_t line) const;

 private:
  std::pair<std::size_t, std::size_t> locate(std::uint32_t offset) const;

  const SourceFile& source_;
  std::string bytes_;
  std::optional<Layout> notebook_;
  std::vector<std::size_t> line_starts_{0};
  mutable std::vector<std::string> hashes_;
};

/// Files as the repository that holds them names them.
class Repository {
 public:
  Repository();

  /// From the repository's root, with links resolved. Absolute for a file outside it.
  std::filesystem::path path_of(const std::filesystem::path& file) const;
  const HostedFile& hosted(const File& file) { return files_.try_emplace(&file, file).first->second; }

 private:
  std::filesystem::path here_;
  std::optional<std::filesystem::path> root_;
  std::map<const File*, HostedFile> files_;
};

/// "cell 3, line 2: " for a site in a notebook, whose lines a code host does not count; else empty.
std::string cell_prefix(const Site& site);

}  // namespace torchleak
