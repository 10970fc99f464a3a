#pragma once

#include <unordered_set>

#include "engine/analysis.hpp"
#include "flow/interpret.hpp"

namespace torchleak {

/// A finding that stands only if nobody turns out to call the function that it was found from.
struct Provisional {
  Finding finding;
  const Function* entry_function = nullptr;
  const File* entry_file = nullptr;
  const Function* function = nullptr;
  bool is_driven = false;
  bool is_in_item_access = false;
};

/// What is kept of one file's run.
struct Run {
  std::vector<Provisional> findings;
  std::vector<Skipped> skipped;
  std::set<std::pair<const Rule*, Site>> acquitted;
  bool may_be_broken = false;
  /// Some of the file was skipped as irrelevant.
  bool is_partial = false;
  std::unordered_set<const Function*> called;
  std::unordered_set<const Function*> called_in_loop;
  std::unordered_set<const Function*> called_in_real_loop;
  std::unordered_set<const Function*> called_by_real_loader;
};

/// Interprets one file, and asks the rules about it.
Run run_file(const Project& project, const File& file, const Setup& setup, const Mentions& mentions,
             const Focus& focus);

/// Parses the whole file to find them.
void list_syntax_errors(const File& file, std::vector<Skipped>& skipped);

}  // namespace torchleak
