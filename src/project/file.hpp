#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "project/once.hpp"
#include "source/source_file.hpp"
#include "syntax/tree.hpp"

namespace torchleak {

class Scopes;
struct Survey;

/// A file of the project, read and parsed when first needed. Safe to share between threads.
class File {
 public:
  /// `bytes` stand in for what is on the disk.
  explicit File(std::filesystem::path path, std::optional<std::string> bytes = std::nullopt);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Absolute.
  const std::filesystem::path& path() const { return path_; }
  /// Empty when the file cannot be read.
  const SourceFile& source() const;
  /// What `source` was made from, read again. Throws SourceError when the file has changed.
  std::string bytes() const;
  /// All three are empty when the file cannot be checked at all. Only the tree takes parsing.
  const Outline& outline() const;
  const Survey& survey() const;
  const Tree& tree() const;
  const Scopes& names() const;
  /// False only when its code has no such name. Costs less than a survey.
  bool may_have(std::string_view name) const;
  /// Whether its text has any sign of PyTorch or of a training loop.
  bool is_about_training() const;
  /// Other libraries have `backward` and `step` too, with other rules.
  bool is_for_another_framework() const;
  /// Whether it is library code: a module beside an `__init__.py`.
  bool is_in_package() const;
  /// Why the file cannot be checked at all; empty when it can.
  const std::string& failure() const;

 private:
  std::filesystem::path path_;
  std::optional<std::string> bytes_;
  mutable Once read_;
  mutable Once outlined_;
  mutable Once surveyed_;
  mutable Once parsed_;
  mutable Once named_;
  mutable Once searched_;
  mutable Outline outline_;
  mutable std::unique_ptr<const Survey> survey_;
  mutable SourceFile source_;
  mutable std::unique_ptr<Tree> tree_;
  mutable std::unique_ptr<const Scopes> names_;
  mutable std::string failure_;
  mutable std::size_t fingerprint_ = 0;
  mutable bool is_about_training_ = false;
};

}  // namespace torchleak
