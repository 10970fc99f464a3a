#include "report/repository.hpp"

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "project/patterns.hpp"
#include "source/unicode.hpp"

namespace torchleak {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> git_root(const fs::path& folder) {
  for (fs::path current = folder;; current = current.parent_path()) {
    if (std::error_code ignored; fs::exists(current / ".git", ignored)) return current;
    if (!current.has_relative_path()) return std::nullopt;
  }
}

/// Each line's hash covers the next 100 characters that are no spaces or tabs, whichever lines they are on.
std::vector<std::string> hash_lines(const std::string& bytes) {
  constexpr std::size_t kWindow = 100;
  constexpr std::uint64_t kFactor = 37;
  std::u16string units = to_utf16(with_unix_line_ends(bytes));
  std::erase_if(units, [](char16_t unit) { return unit == u' ' || unit == u'\t'; });
  units += u'\xFFFF';
  const std::size_t size = units.size();
  units.append(kWindow, 0);
  std::vector<std::string> hashes;
  std::unordered_map<std::uint64_t, int> counts;
  for (std::size_t begin = 0; begin < size; ++begin) {
    if (begin > 0 && units[begin - 1] != u'\n') continue;
    std::uint64_t hash = 0;
    for (const char16_t unit : std::u16string_view(units).substr(begin, kWindow))
      hash = hash * kFactor + unit;
    std::ostringstream text;
    text << std::hex << hash << ':' << std::dec << ++counts[hash];
    hashes.push_back(text.str());
  }
  return hashes;
}

}  // namespace

HostedFile::HostedFile(const File& file) : source_(file.source()) {
  try {
    bytes_ = file.bytes();
    if (source_.is_notebook()) notebook_.emplace(source_, bytes_);
  } catch (const SourceError&) {
    bytes_ = source_.text();  // It has changed since, so what was checked is the best that is left.
  }
  const std::string_view lines = notebook_ ? bytes_ : source_.text();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i] == '\n' || (lines[i] == '\r' && !lines.substr(i).starts_with("\r\n")))
      line_starts_.push_back(i + 1);
  }
}

std::pair<std::size_t, std::size_t> HostedFile::locate(std::uint32_t offset) const {
  const std::size_t at = notebook_ ? notebook_->byte_at(offset) : offset;
  const auto line = std::ranges::upper_bound(line_starts_, at) - 1;
  const std::string_view lines = notebook_ ? bytes_ : source_.text();
  return {line - line_starts_.begin() + 1, to_utf16(lines.substr(*line, at - *line)).size() + 1};
}

Region HostedFile::region(Span span) const {
  const auto [line, column] = locate(span.begin);
  const auto [end_line, end_column] = locate(span.end);
  return {line, column, end_line, end_column};
}

std::string HostedFile::line_hash(std::size_t line) const {
  if (hashes_.empty()) hashes_ = hash_lines(bytes_);
  return hashes_[std::min(line, hashes_.size()) - 1];
}

Repository::Repository() : here_(fs::canonical(fs::current_path())), root_(git_root(here_)) {}

fs::path Repository::path_of(const fs::path& file) const {
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(file, ignored);
  // The working directory's repository comes first, because a submodule has a root of its own.
  for (const std::optional<fs::path>& root : {root_, git_root(real.parent_path()), std::optional(here_)}) {
    for (const fs::path& path : {real, file}) {
      if (root && is_within(path, *root)) return path.lexically_relative(*root);
    }
  }
  return file;
}

std::string cell_prefix(const Site& site) {
  const Position position = site.file->source().position(site.span.begin);
  return position.cell == 0
             ? ""
             : "cell " + std::to_string(position.cell) + ", line " + std::to_string(position.line) + ": ";
}

}  // namespace torchleak
