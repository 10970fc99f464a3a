#pragma once

#include <istream>
#include <ostream>
#include <string>
#include <vector>

namespace torchleak {

constexpr int kClean = 0;
constexpr int kFindings = 1;
constexpr int kMisuse = 2;

struct Streams {
  std::istream& in;
  std::ostream& out;
  std::ostream& err;
  bool colour_out = false;
  bool colour_err = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  /// The process ends with the command, so nothing needs to be freed.
  bool is_whole_process = false;
};

/// The whole command line. Returns the exit code.
int run_command(const std::vector<std::string>& arguments, const Streams& streams);

}  // namespace torchleak
