#include "engine/workspace.hpp"

#include <algorithm>

#include "engine/selection.hpp"
#include "project/discovery.hpp"

namespace torchleak {

namespace fs = std::filesystem;

fs::path normal_path(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() || !normal.has_relative_path() ? normal : normal.parent_path();
}

Workspace::Workspace(Request request) : request_(std::move(request)) {
  for (const fs::path& given : request_.paths) {
    if (given.empty()) throw UsageError("an empty string is not a path");
    const fs::path path = normal_path(given);
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (status.type() == fs::file_type::not_found && !request_.buffers.contains(path)) {
      throw UsageError("'" + given.string() + "' does not exist");
    }
    if (request_.force_exclude && request_.excludes.covers(path, fs::is_directory(status))) continue;
    fs::is_directory(status) ? add_folder(path) : add_file(path);
  }
  for (auto& [root, part] : parts_) {
    std::ranges::sort(part.checked);
    part.checked.erase(std::ranges::unique(part.checked).begin(), part.checked.end());
  }
}

const File& Workspace::add_member(Part& part, const fs::path& path) {
  const auto buffer = request_.buffers.find(path);
  return part.project->add(path,
                           buffer != request_.buffers.end() ? std::optional(buffer->second) : std::nullopt);
}

Workspace::Part& Workspace::part_at(const fs::path& root, bool search_for_callers) {
  Part& part = parts_[root];
  if (part.project) return part;
  part.project = std::make_unique<Project>(root);
  if (search_for_callers) {
    for (const fs::path& path : list_python_files(root, request_.jobs).files) add_member(part, path);
  }
  return part;
}

void Workspace::add_folder(const fs::path& folder) {
  const Listing listing = list_python_files(folder, request_.jobs);
  for (const UnreadableFolder& failed : listing.unreadable) {
    if (!request_.excludes.covers(failed.path, true)) unreadable_.push_back({failed.path, failed.cause});
  }
  const bool was_asked_for_anyway = request_.excludes.covers(folder, true);
  fs::path parent;
  Part* part = nullptr;
  for (const fs::path& path : listing.files) {
    // A folder may hold several projects, and each file belongs to the nearest.
    if (path.parent_path() != parent) {
      parent = path.parent_path();
      const fs::path root = find_project_root(parent).value_or(folder);
      part = &part_at(root, !is_within(root, folder));
    }
    const File& file = add_member(*part, path);
    if (was_asked_for_anyway || !request_.excludes.covers(path)) part->checked.push_back(&file);
  }
}

void Workspace::add_file(const fs::path& path) {
  // A lone script may sit in a home or temporary folder, which is no project to search.
  const std::optional<fs::path> root = find_project_root(path.parent_path());
  Part& part = part_at(root.value_or(path.parent_path()), root.has_value());
  part.checked.push_back(&add_member(part, path));
}

std::pair<const Project*, const File*> Workspace::find(const fs::path& path) const {
  const fs::path wanted = normal_path(path);
  for (const auto& [root, part] : parts_) {
    const auto file = std::ranges::find(part.checked, wanted, &File::path);
    if (file != part.checked.end()) return {part.project.get(), *file};
  }
  return {};
}

const Models& Workspace::models_of(const Project&) const { return Models::builtin(); }

Analysis Workspace::check(std::span<const Rule> rules) const {
  Analysis all{.skipped = unreadable_};
  for (const auto& [root, part] : parts_) {
    if (part.checked.empty()) continue;
    Analysis one = analyse(*part.project, part.checked, rules, Models::builtin(), request_.jobs);
    std::ranges::move(one.findings, std::back_inserter(all.findings));
    std::ranges::move(one.skipped, std::back_inserter(all.skipped));
    all.files_checked += one.files_checked;
  }
  std::ranges::stable_sort(
      all.findings, {}, [](const Finding& finding) -> const fs::path& { return finding.site.file->path(); });
  std::ranges::stable_sort(all.skipped, {}, &Skipped::path);
  return all;
}

}  // namespace torchleak
