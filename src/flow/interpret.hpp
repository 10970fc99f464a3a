#pragma once

#include <memory>

#include "flow/trace.hpp"
#include "project/relevance.hpp"

namespace torchleak {

/// Which of the functions that nobody calls are worth running.
struct Focus {
  /// Says which entries get a full budget; null for all of them.
  const Relevance* relevance = nullptr;
  /// When false, the top level and the irrelevant entries are not run.
  bool runs_everything = true;
};

/// Interprets a file as a script, then whatever it defines that the script did not call.
std::unique_ptr<Trace> interpret(const Project& project, const File& file, const Models& models,
                                 const Focus& focus = {});

}  // namespace torchleak
