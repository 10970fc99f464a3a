#include "project/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "source/text.hpp"

namespace torchleak {
namespace {

namespace fs = std::filesystem;
using Parts = std::span<const std::string>;

bool matches(Parts pattern, Parts path) {
  if (pattern.empty() || path.empty()) return pattern.empty() && path.empty();
  if (pattern[0] == "**") {
    return pattern.size() == 1 || matches(pattern.subspan(1), path) || matches(pattern, path.subspan(1));
  }
  return fnmatch(pattern[0].c_str(), path[0].c_str(), 0) == 0 && matches(pattern.subspan(1), path.subspan(1));
}

}  // namespace

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

void Patterns::add(std::string_view line) {
  while (line.ends_with('\r') || (line.ends_with(' ') && !line.ends_with("\\ "))) line.remove_suffix(1);
  if (line.empty() || line.starts_with('#')) return;
  Pattern pattern{.negated = line.starts_with('!'), .folders_only = line.ends_with('/')};
  if (pattern.negated) line.remove_prefix(1);
  if (pattern.folders_only) line.remove_suffix(1);
  pattern.anchored = contains(line, "/");
  const std::string folder = folder_.generic_string() + "/";
  if (line.starts_with(folder)) line.remove_prefix(folder.size());
  for (const std::string_view part : split(line, '/')) {
    const bool repeated_wildcard = part == "**" && !pattern.parts.empty() && pattern.parts.back() == "**";
    if (!part.empty() && part != "." && !repeated_wildcard) pattern.parts.emplace_back(part);
  }
  if (!pattern.parts.empty()) patterns_.push_back(std::move(pattern));
}

void Patterns::add_glob(const std::string& glob) {
  for (const std::string& line : expand_braces(glob)) add(line);
}

std::optional<bool> Patterns::verdict(const fs::path& path, bool is_folder) const {
  if (patterns_.empty()) return std::nullopt;
  std::vector<std::string> parts;
  for (const fs::path& part : path.lexically_relative(folder_)) parts.push_back(part.string());
  if (parts.empty()) return std::nullopt;
  for (std::size_t i = patterns_.size(); i-- > 0;) {
    const Pattern& pattern = patterns_[i];
    if (pattern.folders_only && !is_folder) continue;
    if (matches(pattern.parts, pattern.anchored ? Parts(parts) : Parts(parts).last(1)))
      return !pattern.negated;
  }
  return std::nullopt;
}

bool Patterns::covers(const fs::path& path, bool is_folder) const {
  for (fs::path current = path; current.has_relative_path() && !is_within(folder_, current);
       current = current.parent_path()) {
    if (const auto found = verdict(current, is_folder || current != path)) return *found;
  }
  return false;
}

}  // namespace torchleak
