#include "fix/atomic_write.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "source/source_file.hpp"

namespace torchleak {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded) {
  if (!succeeded) throw SourceError("cannot be written: " + std::generic_category().message(errno));
}

/// Holds Ctrl-C back while it exists, so that no signal leaves it behind.
class TemporaryFile {
 public:
  explicit TemporaryFile(const fs::path& folder) : name_((folder / ".torchleak-XXXXXX").string()) {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &previous_);
    descriptor_ = mkstemp(name_.data());
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (descriptor_ >= 0) {
      close(descriptor_);
      if (!name_.empty()) unlink(name_.c_str());
    }
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

  int descriptor() const { return descriptor_; }
  void become(const fs::path& target) {
    require(std::rename(name_.c_str(), target.c_str()) == 0);
    name_.clear();
  }

 private:
  std::string name_;
  int descriptor_ = -1;
  sigset_t previous_{};
};

mode_t mode_for_new_file() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666U & ~mask;
}

}  // namespace

void write_atomically(const fs::path& path, std::string_view bytes,
                      std::optional<std::string_view> expected) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) throw SourceError("cannot be written: " + error.message());
  struct stat old {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) throw SourceError("not a regular file");
  // Renaming would get past this, where an editor would not.
  if (exists && ((old.st_mode & 0222U) == 0 || access(target.c_str(), W_OK) != 0))
    throw SourceError("it is read-only");

  TemporaryFile temporary(target.parent_path());
  require(temporary.descriptor() >= 0);
  while (!bytes.empty()) {
    const ssize_t written = write(temporary.descriptor(), bytes.data(), bytes.size());
    require(written > 0);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  // Only root can give a file away, but its group is often enough.
  if (exists && fchown(temporary.descriptor(), old.st_uid, old.st_gid) != 0)
    std::ignore = fchown(temporary.descriptor(), static_cast<uid_t>(-1), old.st_gid);
  require(fchmod(temporary.descriptor(), exists ? old.st_mode & 07777U : mode_for_new_file()) == 0);
  require(fsync(temporary.descriptor()) == 0);
  if (expected && read_file(target) != *expected) throw SourceError("it changed since it was read");
  temporary.become(target);
}

}  // namespace torchleak
