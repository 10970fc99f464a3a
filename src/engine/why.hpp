#pragma once

#include "engine/analysis.hpp"

namespace torchleak {

/// An excuse as a sentence, for a reader who is looking at `home`.
std::string in_words(const Excuse& excuse, const File& home);

/// Whether a site is on, or runs over, the line of the question.
bool is_asked_about(const Site& site, const AskedLine& question);

/// What one file's run knew at that line, and why each rule that came close said nothing.
std::vector<std::string> answers_from(const Trace& trace, const Facts& facts, const Verdicts& verdicts,
                                      const AskedLine& question);

/// Why no run came to that line.
std::string why_not_run(const Index& index, const File& file, const AskedLine& question, const Setup& setup);

}  // namespace torchleak
