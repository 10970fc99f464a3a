#include <cstdint>
#include <cstdlib>

#include "fuzz/same_tree.hpp"
#include "index/index.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  torchleak::Project project("/nonexistent");
  const torchleak::File& file = project.add("/nonexistent/a.py", std::string(data, data + size));
  if (!torchleak::fuzz::shapes_change_nothing(file)) std::abort();
  const torchleak::Index index(project, torchleak::Models::builtin());
  index.may_hold_a_finding(file);
  index.is_test_file(file);
  return 0;
}
