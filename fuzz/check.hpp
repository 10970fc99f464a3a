#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <utility>

#include "fix/fixer.hpp"
#include "report/report.hpp"

namespace torchleak::fuzz {

/// Checks and fixes `bytes` as the file `name`, and writes the reports. Touches no file.
inline void check(const char* name, std::string bytes) {
  const std::filesystem::path path = std::filesystem::path("/nonexistent") / name;
  Request request{.paths = {path}, .overrides = {.is_isolated = true, .unsafe_fixes = true}};
  request.buffers.emplace(path, std::move(bytes));
  const Fixed fixed = fix_in_memory(std::move(request));
  std::ostringstream out;
  write_full(out, fixed.remaining, false, true);
  write_json(out, fixed.remaining);
}

}  // namespace torchleak::fuzz
