#pragma once

#include "facts/facts.hpp"

namespace torchleak {

/// Whether a variable of the function or script at `place` is only added to and shown, so that Python numbers
/// do as well in it as tensors. A comparison counts against it: a float sum rounds differently.
bool accepts_numbers(const Facts& facts, std::string_view variable, const Place& place);

}  // namespace torchleak
