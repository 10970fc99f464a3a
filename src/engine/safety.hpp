#pragma once

#include <span>

#include "engine/finding.hpp"
#include "proof/premise.hpp"

namespace torchleak {

/// The one place where a fix becomes safe: when everything that it relies on has been seen. Otherwise the fix
/// is given the doubt of its weakest premise.
void decide_safety(Fix& fix, std::span<const Premise> premises, const File& edited);

/// What is only inferred allows no error, and no safe fix.
void limit_to_basis(Finding& finding);

}  // namespace torchleak
