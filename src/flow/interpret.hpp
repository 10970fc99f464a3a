#pragma once

#include <memory>

#include "flow/trace.hpp"
#include "project/project.hpp"

namespace torchleak {

/// Interprets a file as a script, then whatever it defines that the script did not call.
std::unique_ptr<Trace> interpret(const Project& project, const File& file, const Models& models);

}  // namespace torchleak
