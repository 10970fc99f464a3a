#include "project/importers.hpp"

#include <unordered_set>

#include "project/parallel.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

/// The dotted names in an import list, and harmless extras such as aliases.
std::vector<std::string_view> dotted_names(std::string_view text) {
  std::vector<std::string_view> names;
  const auto in_name = [](char c) { return is_name_char(c) || c == '.'; };
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), in_name)) != text.end();) {
    const auto* end = std::find_if_not(at, text.end(), in_name);
    names.emplace_back(at, end);
    at = end;
  }
  return names;
}

std::string_view import_list(std::string_view text) {
  if (trim(text.substr(0, 4)).starts_with('(')) return text.substr(0, text.find(')'));
  std::size_t end = text.find('\n');
  while (end != std::string_view::npos && end > 0 && text[end - 1] == '\\') end = text.find('\n', end + 1);
  return text.substr(0, end);
}

std::vector<const File*> imported_files(const Project& project, const File& file) {
  constexpr std::string_view kImport = "import";
  std::vector<const File*> found;
  const auto note = [&](const PythonModule* module) {
    if (module != nullptr && module->file != nullptr) found.push_back(module->file);
    return module;
  };
  const std::string_view text = file.source().text();
  for (std::size_t at = find_word(text, kImport); at != std::string_view::npos;
       at = find_word(text, kImport, at + 1)) {
    const std::size_t start = text.find_last_of("\n;:", at) + 1;
    const std::vector<std::string_view> before = dotted_names(text.substr(start, at - start));
    const std::vector<std::string_view> names = dotted_names(import_list(text.substr(at + kImport.size())));
    if (before.empty()) {
      for (const std::string_view name : names) {
        note(project.find_module(file, name));
        note(project.find_module(file, leading_name(name)));
      }
    } else if (before.size() == 2 && before[0] == "from") {
      const PythonModule* package = note(project.find_module(file, before[1]));
      for (const std::string_view name : names)
        note(package != nullptr ? project.submodule(*package, name) : nullptr);
    }
  }
  return found;
}

}  // namespace

std::vector<const File*> with_importers(const Project& project, std::vector<const File*> files,
                                        unsigned jobs) {
  if (files.empty()) return files;
  std::unordered_set<const File*> known(files.begin(), files.end());
  std::vector<const File*> others;
  std::ranges::copy_if(project.members(), std::back_inserter(others),
                       [&](const File* file) { return !known.contains(file); });
  std::vector<std::vector<const File*>> imports(others.size());
  parallel_for(others.size(), jobs, [&](std::size_t i) { imports[i] = imported_files(project, *others[i]); });

  std::unordered_multimap<const File*, const File*> importers;
  for (std::size_t i = 0; i < others.size(); ++i) {
    for (const File* imported : imports[i]) importers.emplace(imported, others[i]);
  }
  for (std::size_t next = 0; next < files.size(); ++next) {
    for (auto [entry, end] = importers.equal_range(files[next]); entry != end; ++entry) {
      if (known.insert(entry->second).second) files.push_back(entry->second);
    }
  }
  return files;
}

}  // namespace torchleak
