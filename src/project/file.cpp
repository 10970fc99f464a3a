#include "project/file.hpp"

#include <array>

#include "syntax/scopes.hpp"
#include "syntax/survey.hpp"

namespace torchleak {

File::File(std::filesystem::path path, std::optional<std::string> bytes)
    : path_(std::move(path)), bytes_(std::move(bytes)) {}

File::~File() = default;

const SourceFile& File::source() const {
  read_([this] {
    try {
      std::string bytes = bytes_ ? *bytes_ : read_file(path_);
      fingerprint_ = std::hash<std::string>()(bytes);
      source_ = SourceFile::from_bytes(path_, std::move(bytes));
    } catch (const SourceError& error) {
      failure_ = error.what();
    }
  });
  return source_;
}

std::string File::bytes() const {
  source();
  std::string bytes = bytes_ ? *bytes_ : read_file(path_);
  if (std::hash<std::string>()(bytes) != fingerprint_) throw SourceError("it changed since it was read");
  return bytes;
}

bool File::may_have(std::string_view name) const {
  return surveyed_.is_done() ? survey_->may_have(name) : contains(source().text(), name);
}

bool File::is_about_training() const {
  searched_([this] {
    is_about_training_ =
        contains_any(source().text(), {"torch", "backward", "zero_grad", "train(", "epoch", "pyplot"});
  });
  return is_about_training_;
}

bool File::is_for_another_framework() const {
  const std::string_view code = outline().masked;
  const auto is_imported = [&](const std::string& library) {
    return contains(code, "import " + library) || contains(code, "from " + library);
  };
  return !contains(code, "torch") &&
         std::ranges::any_of(std::array{"mxnet", "paddle", "chainer", "dynet", "jittor", "megengine",
                                        "mindspore", "tinygrad"},
                             is_imported);
}

bool File::is_in_package() const {
  std::error_code ignored;
  return std::filesystem::exists(path_.parent_path() / "__init__.py", ignored);
}

const Outline& File::outline() const {
  outlined_([this] {
    try {
      outline_ = torchleak::outline(source());
    } catch (const SourceError& error) {
      failure_ = error.what();
    }
  });
  return outline_;
}

const Survey& File::survey() const {
  surveyed_([this] { survey_ = std::make_unique<Survey>(torchleak::survey(outline())); });
  return *survey_;
}

const Tree& File::tree() const {
  parsed_([this] { tree_ = std::make_unique<Tree>(source(), outline()); });
  return *tree_;
}

const Scopes& File::names() const {
  named_([this] { names_ = std::make_unique<Scopes>(tree()); });
  return *names_;
}

const std::string& File::failure() const {
  outline();
  return failure_;
}

}  // namespace torchleak
