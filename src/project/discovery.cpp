#include "project/discovery.hpp"

#include <algorithm>
#include <fstream>
#include <memory>

#include "project/parallel.hpp"
#include "project/patterns.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// The ignore files that apply to a folder, innermost first.
struct Ignores {
  Patterns patterns;
  std::shared_ptr<const Ignores> outer;
};
using IgnoreChain = std::shared_ptr<const Ignores>;

IgnoreChain with_ignores_of(const fs::path& folder, IgnoreChain outer) {
  Patterns patterns(folder);
  for (const char* name : {".git/info/exclude", ".gitignore"}) {
    std::error_code ignored;
    if (!fs::is_regular_file(folder / name, ignored)) continue;
    std::ifstream stream(folder / name);
    for (std::string line; std::getline(stream, line);) {
      patterns.add(line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line);
    }
  }
  if (patterns.empty()) return outer;
  return std::make_shared<Ignores>(Ignores{std::move(patterns), std::move(outer)});
}

bool is_ignored(const IgnoreChain& chain, const fs::path& path, bool is_folder) {
  for (const Ignores* level = chain.get(); level != nullptr; level = level->outer.get()) {
    if (const auto verdict = level->patterns.verdict(path, is_folder)) return *verdict;
  }
  return false;
}

/// Someone who names an ignored folder wants it checked, so then the rules above it do not apply.
IgnoreChain ignores_above(const fs::path& folder) {
  std::vector<fs::path> lineage{folder};
  while (!is_there(lineage.back() / ".git")) {
    if (!lineage.back().has_relative_path()) return nullptr;
    lineage.push_back(lineage.back().parent_path());
  }
  IgnoreChain chain;
  for (std::size_t i = lineage.size() - 1; i > 0; --i) {
    chain = with_ignores_of(lineage[i], chain);
    if (is_ignored(chain, lineage[i - 1], true)) return nullptr;
  }
  return chain;
}

struct Folder {
  fs::path path;
  IgnoreChain ignores;
  std::vector<fs::path> subfolders;
  std::vector<fs::path> files;
  std::error_code error;
};

void read_folder(Folder& folder) {
  folder.ignores = with_ignores_of(folder.path, folder.ignores);
  for (fs::directory_iterator entry(folder.path, folder.error);
       !folder.error && entry != fs::directory_iterator(); entry.increment(folder.error)) {
    std::error_code ignored;
    const fs::path& path = entry->path();
    if (entry->is_directory(ignored)) {
      if (!entry->is_symlink(ignored) && !is_ignored(folder.ignores, path, true) &&
          !holds_no_user_code(path)) {
        folder.subfolders.push_back(path);
      }
    } else if ((path.extension() == ".py" || path.extension() == ".ipynb") &&
               !is_ignored(folder.ignores, path, false)) {
      folder.files.push_back(path);
    }
  }
}

}  // namespace

bool holds_no_user_code(const fs::path& folder) {
  return is_one_of(folder.filename().string(),
                   {".git", ".hg", ".svn", ".eggs", ".ipynb_checkpoints", ".nox", ".tox", ".venv",
                    "__pycache__", "__pypackages__", "node_modules", "site-packages", "venv"}) ||
         is_there(folder / "pyvenv.cfg") || is_there(folder / "conda-meta") ||
         is_there(folder / "bin/activate_this.py");
}

Listing list_python_files(const fs::path& folder, unsigned jobs) {
  Listing listing;
  for (std::vector<Folder> level{{folder, ignores_above(folder)}}; !level.empty();) {
    parallel_for(level.size(), jobs, [&](std::size_t i) { read_folder(level[i]); });
    std::vector<Folder> next;
    for (const Folder& done : level) {
      if (done.error) listing.unreadable.push_back({done.path, "cannot be listed: " + done.error.message()});
      listing.files.insert(listing.files.end(), done.files.begin(), done.files.end());
      for (const fs::path& subfolder : done.subfolders) next.push_back({subfolder, done.ignores});
    }
    level = std::move(next);
  }
  std::ranges::sort(listing.files);
  return listing;
}

std::optional<fs::path> find_project_root(const fs::path& folder) {
  for (fs::path current = folder; current.has_relative_path(); current = current.parent_path()) {
    if (is_there(current / ".git") || is_there(current / "torchleak.toml") ||
        is_there(current / "pyproject.toml")) {
      return current;
    }
    // An installed package is not part of the project around its environment.
    if (current.filename() == "site-packages") break;
  }
  return std::nullopt;
}

}  // namespace torchleak
