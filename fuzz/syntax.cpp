#include <cstdint>
#include <cstdlib>

#include "fuzz/same_tree.hpp"
#include "project/relevance.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  torchleak::Project project("/nonexistent");
  const torchleak::File& file = project.add("/nonexistent/a.py", std::string(data, data + size));
  if (!torchleak::fuzz::shapes_change_nothing(file)) std::abort();
  const torchleak::Relevance relevance(
      project, [](std::string_view) { return false; }, true);
  relevance.covers(file);
  relevance.callers_among({&file}, {{&file, static_cast<std::uint32_t>(size / 2)}});
  return 0;
}
