#include "engine/baseline.hpp"

#include <cstdint>
#include <cstdlib>

#include "engine/selection.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using torchleak::Baseline;
  const char* const file = "/nonexistent/baseline.json";
  std::string saved;
  try {
    saved = Baseline::parse(file, std::string(data, data + size)).text();
  } catch (const torchleak::UsageError&) {
    return 0;
  }
  // Whatever opens must survive being written and opened again.
  if (Baseline::parse(file, saved).text() != saved) std::abort();
  return 0;
}
