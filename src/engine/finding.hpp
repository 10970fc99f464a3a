#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "facts/site.hpp"

namespace torchleak {

struct Rule;

enum class Severity : std::uint8_t { Note, Warning, Error };

constexpr std::string_view name_of(Severity severity) {
  return severity == Severity::Error ? "error" : severity == Severity::Warning ? "warning" : "note";
}

struct TraceStep {
  Site site;
  std::string message;
};

struct Finding {
  const Rule* rule = nullptr;
  Severity severity = Severity::Warning;
  Site site;
  std::string message;
  std::vector<TraceStep> trace;
  std::string cost;
  std::string help;
  /// Where to report it instead, in order, should `site` be acquitted.
  std::vector<Site> callers;

  Finding& note(const Site& where, std::string text) {
    trace.push_back({where, std::move(text)});
    return *this;
  }
  Finding& costs(std::string text) {
    cost = std::move(text);
    return *this;
  }
  Finding& instead(std::string text) {
    help = std::move(text);
    return *this;
  }
};

/// Text from the user's code, set off in a message.
inline std::string in_ticks(const std::string& code) { return "`" + code + "`"; }

}  // namespace torchleak
