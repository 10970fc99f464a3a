#pragma once

#include <memory>

#include "flow/trace.hpp"
#include "project/relevance.hpp"

namespace torchleak {

/// Which of the functions that nobody calls are worth running.
struct Focus {
  /// Null for all of them.
  const Relevance* relevance = nullptr;
  /// Runs the others too, without charging them to the file's budget.
  bool runs_everything = false;
};

/// Interprets a file as a script, then whatever it defines that the script did not call.
std::unique_ptr<Trace> interpret(const Project& project, const File& file, const Models& models,
                                 const Focus& focus = {});

}  // namespace torchleak
