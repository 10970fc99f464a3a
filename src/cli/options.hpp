#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "engine/selection.hpp"
#include "verifier/verify.hpp"

namespace torchleak {

struct Options {
  std::vector<std::string> paths;
  std::string stdin_filename;
  std::string output_format = "full";
  std::string output_file;
  bool statistics = false;
  Selection selection;
  std::vector<std::string> excludes;
  bool force_exclude = false;
  bool isolated = false;
  unsigned jobs = 0;
  Severity fail_on = Severity::Warning;
  bool exit_zero = false;
  std::optional<std::string> explain;
  bool list_rules = false;
  VerifyOptions verify;
};

/// Nothing when the arguments only asked for help or the version, which is written to `out`.
/// Throws UsageError.
std::optional<Options> parse_options(std::vector<std::string> arguments, std::ostream& out);

}  // namespace torchleak
