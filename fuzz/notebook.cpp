#include "fuzz/check.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  torchleak::fuzz::check("a.ipynb", std::string(data, data + size));
  return 0;
}
