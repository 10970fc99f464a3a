#include "project/project.hpp"

#include "project/patterns.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

namespace fs = std::filesystem;

fs::path as_path(std::string_view dotted) {
  fs::path path;
  for (const std::string_view part : split(dotted, '.')) {
    if (!trim(part).empty()) path /= trim(part);
  }
  return path;
}

}  // namespace

const File& Project::add(const fs::path& path, std::optional<std::string> bytes) {
  const bool is_known = files_.contains(path.string());
  const File* file = &load(path, std::move(bytes));
  if (is_known) return *file;
  members_.push_back(file);
  if (path.extension() == ".py") {
    const fs::path stem = path.stem() == "__init__" ? path.parent_path() : path.parent_path() / path.stem();
    stems_.emplace(stem.filename().string(), stem);
  }
  return *file;
}

const File& Project::load(const fs::path& path, std::optional<std::string> bytes) const {
  std::shared_ptr<const File>& file = files_[path.string()];
  if (!file)
    file = cache_ != nullptr ? cache_->get(path, std::move(bytes))
                             : std::make_shared<File>(path, std::move(bytes));
  return *file;
}

bool Project::has_file(const fs::path& path) const {
  std::error_code ignored;
  return files_.contains(path.string()) || fs::is_regular_file(path, ignored);
}

const PythonModule* Project::module_at(const fs::path& stem) const {
  const auto [entry, is_new] = modules_.try_emplace(stem.string());
  if (is_new) {
    std::error_code ignored;
    if (has_file(stem / "__init__.py")) {
      entry->second = std::make_unique<PythonModule>(PythonModule{&load(stem / "__init__.py"), stem});
    } else if (has_file(stem.string() + ".py")) {
      entry->second = std::make_unique<PythonModule>(PythonModule{&load(stem.string() + ".py"), {}});
    } else if (fs::is_directory(stem, ignored)) {
      entry->second = std::make_unique<PythonModule>(PythonModule{nullptr, stem});
    }
  }
  return entry->second.get();
}

/// Scripts often extend `sys.path`, which we do not follow. A name that fits one member only is safe to take.
const PythonModule* Project::only_member_named(const fs::path& relative) const {
  const fs::path* found = nullptr;
  const std::string suffix = "/" + relative.generic_string();
  for (auto [entry, end] = stems_.equal_range(relative.filename().string()); entry != end; ++entry) {
    const std::string stem = entry->second.generic_string();
    if (!stem.ends_with(suffix) || has_file(stem.substr(0, stem.size() - suffix.size()) + "/__init__.py"))
      continue;
    if (found != nullptr) return nullptr;
    found = &entry->second;
  }
  return found != nullptr ? module_at(*found) : nullptr;
}

const PythonModule* Project::search(const fs::path& folder, std::string_view name) const {
  const fs::path relative = as_path(name);
  if (name.starts_with('.')) {
    fs::path base = folder;
    for (std::size_t i = 1; i < name.size() && name[i] == '.'; ++i) base = base.parent_path();
    return module_at(relative.empty() ? base : base / relative);
  }
  std::vector<fs::path> bases{folder};
  while (bases.back().has_relative_path() && ((bases.back() != root_ && is_within(bases.back(), root_)) ||
                                              has_file(bases.back() / "__init__.py"))) {
    bases.push_back(bases.back().parent_path());
  }
  bases.insert(bases.end(), source_roots_.begin(), source_roots_.end());
  bases.push_back(root_ / "src");
  const PythonModule* bare_folder = nullptr;
  for (const fs::path& base : bases) {
    const PythonModule* found = module_at(base / relative);
    if (found != nullptr && found->file != nullptr) return found;
    if (bare_folder == nullptr) bare_folder = found;
  }
  if (bare_folder != nullptr) return bare_folder;
  // A root that is itself a package can be checked out under any name.
  if (const std::size_t dot = name.find('.');
      dot != std::string_view::npos && has_file(root_ / "__init__.py")) {
    if (const PythonModule* found = module_at(root_ / as_path(name.substr(dot + 1)))) return found;
  }
  return only_member_named(relative);
}

const PythonModule* Project::find_module(const File& importer, std::string_view name) const {
  const fs::path folder = importer.path().parent_path();
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = searches_.try_emplace(folder.string() + '\0' + std::string(name));
  if (is_new) entry->second = search(folder, name);
  const PythonModule* found = entry->second;
  // `import timm` in timm.py means the installed one.
  return found != nullptr && found->file == &importer && !name.starts_with('.') && found->folder.empty()
             ? nullptr
             : found;
}

const PythonModule* Project::submodule(const PythonModule& package, std::string_view name) const {
  if (package.folder.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  return module_at(package.folder / name);
}

}  // namespace torchleak
