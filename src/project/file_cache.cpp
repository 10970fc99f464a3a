#include "project/file_cache.hpp"

namespace torchleak {

std::shared_ptr<const File> FileCache::get(const std::filesystem::path& path,
                                           std::optional<std::string> bytes) {
  std::error_code ignored;
  const Version version = bytes ? Version{{}, bytes->size(), std::hash<std::string>()(*bytes)}
                                : Version{std::filesystem::last_write_time(path, ignored),
                                          std::filesystem::file_size(path, ignored)};
  const std::scoped_lock lock(mutex_);
  auto& [known, file] = files_[path.string()];
  if (!file || known != version) file = std::make_shared<File>(path, std::move(bytes));
  known = version;
  return file;
}

}  // namespace torchleak
