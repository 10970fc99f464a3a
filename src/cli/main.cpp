#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include "cli/command.hpp"

namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool wants_colour(int descriptor) {
  if (!environment("NO_COLOR").empty()) return false;
  return !environment("FORCE_COLOR").empty() || (isatty(descriptor) != 0 && environment("TERM") != "dumb");
}

}  // namespace

int main(int argc, char** argv) {
  // A limit on file size should fail the write, as a full disk does, and not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Each file's run frees megabytes that the next one needs again.
  constexpr int kKeptBytes = 32 << 20;
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
  mallopt(M_MMAP_THRESHOLD, kKeptBytes / 2);
#endif
  return torchleak::run_command(
      {argv + 1, argv + argc},
      {std::cin, std::cout, std::cerr, wants_colour(STDOUT_FILENO), wants_colour(STDERR_FILENO),
       isatty(STDOUT_FILENO) != 0, isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb", true});
}
