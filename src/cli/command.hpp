#pragma once

#include <istream>
#include <ostream>
#include <string>
#include <vector>

namespace torchleak {

struct Streams {
  std::istream& in;
  std::ostream& out;
  std::ostream& err;
  bool colour_out = false;
  bool colour_err = false;
};

/// The whole command line. Returns the exit code.
int run_command(const std::vector<std::string>& arguments, const Streams& streams);

}  // namespace torchleak
