#pragma once

#include <cstdint>
#include <string>

#include "index/code.hpp"

namespace torchleak {

/// How well something is known.
enum class Basis : std::uint8_t { Unknown, Inferred, Seen };

/// Something that a fix relies on.
struct Premise {
  Basis basis = Basis::Unknown;
  /// For the user, unless it is seen: what may be otherwise, and where.
  std::string doubt;
  Code where;
};

}  // namespace torchleak
