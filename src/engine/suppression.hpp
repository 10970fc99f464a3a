#pragma once

#include "engine/analysis.hpp"
#include "engine/settings.hpp"

namespace torchleak {

/// What an unused suppression is reported as. It is no rule of `all_rules`, and cannot be selected.
const Rule& unused_suppression();

/// Drops the findings that comments in `files` suppress, and warns of comments that name no rule.
/// Adds a finding for each of our own comments that suppresses nothing, if the settings ask for that.
void apply_suppressions(Analysis& analysis, const std::vector<const File*>& files, const Settings& settings);

/// Adds a comment that suppresses this finding, or extends the one that is there.
std::optional<Fix> suppressing_fix(const Finding& finding);

}  // namespace torchleak
