#pragma once

#include <string>

struct TSTree;

namespace torchleak {

/// An editor calls this before each check, so that the function bodies which it has not changed are not
/// parsed again. Until the first call nothing is kept.
void keep_recent_parses();

/// Both are safe to call from any thread. The caller owns the copy that it gets, or null.
TSTree* copy_recent_parse(const std::string& text);
void remember_parse(const std::string& text, const TSTree& tree);

}  // namespace torchleak
