#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/finding.hpp"

namespace torchleak::lsp {

/// What a column counts.
enum class PositionEncoding : std::uint8_t { Utf8, Utf16, Utf32 };

/// Both count from 0.
struct Position {
  std::uint32_t line = 0;
  std::uint32_t character = 0;

  auto operator<=>(const Position&) const = default;
};

struct Range {
  Position start;
  Position end;

  bool touches(const Range& other) const { return start <= other.end && other.start <= end; }
  bool operator==(const Range&) const = default;
};

struct Location {
  std::string uri;
  Range range;

  bool operator==(const Location&) const = default;
};

/// One without a range replaces the whole text.
struct Change {
  std::optional<Range> range;
  std::string text;
};

struct RelatedInformation {
  Location location;
  std::string message;

  bool operator==(const RelatedInformation&) const = default;
};

struct Diagnostic {
  Location location;
  const Rule* rule = nullptr;
  Severity severity = Severity::Warning;
  std::string message;
  std::vector<RelatedInformation> related;

  bool operator==(const Diagnostic&) const = default;
};

struct TextEdit {
  Location location;
  /// Of the text that it was made for.
  std::optional<std::int64_t> version;
  std::string text;
};

struct CodeAction {
  std::string title;
  std::string kind;
  std::vector<TextEdit> edits;
  std::optional<Diagnostic> diagnostic;
  bool is_preferred = false;
};

struct CodeActionQuery {
  Range range;
  /// The kinds that are wanted; all of them when unset.
  std::optional<std::vector<std::string>> only;
  /// The editor asks by itself whenever the cursor moves.
  bool is_automatic = false;
};

struct Hover {
  Range range;
  std::string text;
};

/// What the client said that it understands.
struct Capabilities {
  PositionEncoding encoding = PositionEncoding::Utf16;
  bool pulls_diagnostics = false;
  bool refreshes_diagnostics = false;
  bool related_information = false;
  bool diagnostic_versions = false;
  bool unnecessary_tag = false;
  bool action_literals = false;
  bool preferred_actions = false;
  bool applies_edits = false;
  bool versioned_edits = false;
  bool markdown_hover = false;
  bool watches_files = false;
};

}  // namespace torchleak::lsp
