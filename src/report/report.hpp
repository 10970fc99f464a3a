#pragma once

#include <filesystem>
#include <ostream>
#include <string>

#include "engine/analysis.hpp"

namespace torchleak {

/// Relative to the working directory, with forward slashes.
std::string display_path(const std::filesystem::path& path);

/// "confirmed: ...", for people.
std::string describe(const Verification& verification);

void write_full(std::ostream& out, const Analysis& analysis, bool colour);
void write_concise(std::ostream& out, const Analysis& analysis, bool colour);
void write_json(std::ostream& out, const Analysis& analysis);
/// How many findings each rule has.
void write_statistics(std::ostream& out, const Analysis& analysis);

/// What `--fix` could do, as a sentence after a space; empty when it could do nothing.
std::string fix_hint(const Analysis& analysis);

/// What was not checked, and other warnings.
void write_skipped(std::ostream& out, const Analysis& analysis, bool colour);
void write_summary(std::ostream& out, const Analysis& analysis);

}  // namespace torchleak
