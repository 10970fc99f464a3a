#pragma once

#include "facts/site.hpp"

namespace torchleak {

/// Why something that a rule looked at is no finding, in a user's words. `--why` prints it.
struct Excuse {
  /// With a site, it goes on from the code there: "may clear the gradients".
  std::string_view reason;
  Site site;

  Excuse() = default;
  Excuse(const char* why)
      : reason(why) {}  // NOLINT(google-explicit-constructor): it reads best as a bare string.
  Excuse(const Place& cause, const char* why) : reason(why), site(expression_at(cause)) {}
  Excuse(Code cause, const char* why) : reason(why), site{cause.file, cause->span} {}

  explicit operator bool() const { return !reason.empty(); }
};

}  // namespace torchleak
