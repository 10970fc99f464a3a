#include "lsp/hover.hpp"

#include "engine/rule.hpp"
#include "lsp/variables.hpp"
#include "source/text.hpp"
#include "source/unicode.hpp"

namespace torchleak::lsp {
namespace {

/// A message can quote any of the user's code, backticks included, and nothing in a fence is markup.
std::string fenced(const std::string& text) {
  std::string fence = "```";
  while (contains(text, fence)) fence += '`';
  return fence + "text\n" + text + "\n" + fence;
}

/// The part of a rule's page between its title and its first section.
std::string_view introduction(const Rule& rule) {
  const std::string_view body = rule.page.substr(rule.page.find('\n'));
  return trim(body.substr(0, body.find("\n## ")));
}

std::string explanation(const Finding& finding, bool as_markdown) {
  const Rule& rule = *finding.rule;
  const std::string title = std::string(rule.code) + " " + std::string(rule.name);
  std::string advice;
  if (!finding.cost.empty()) advice += "cost: " + printable(finding.cost);
  if (!finding.help.empty()) advice += (advice.empty() ? "help: " : "\nhelp: ") + printable(finding.help);
  return (as_markdown ? "**" + title + "**" : title) + "\n\n" + std::string(introduction(rule)) +
         (advice.empty() ? "" : "\n\n" + (as_markdown ? fenced(advice) : advice)) +
         "\n\nExamples: `torchleak-lint --explain " + std::string(rule.code) + "`";
}

std::string description(const TensorVariable& variable, const File& file) {
  std::string text = in_ticks(printable(file.source().text(variable.span)));
  if (variable.states.size() == 1) return text + ": " + variable.states.front();
  text += " is, depending on the call or step:\n";
  for (const std::string& state : variable.states) text += "\n- " + state;
  return text;
}

}  // namespace

std::optional<Hover> hover(const Report& report, const Buffer& buffer, Position position, bool as_markdown,
                           Locator& locator) {
  if (report.file == nullptr) return std::nullopt;
  const std::optional<std::uint32_t> offset = locator.offset_of(*report.file, buffer, position);
  if (!offset) return std::nullopt;
  std::optional<Hover> result;
  if (const std::optional<TensorVariable> variable = tensor_at(report, *offset))
    result = {locator.locate({report.file, variable->span}).range, description(*variable, *report.file)};
  for (const Finding& finding : report.findings) {
    if (!finding.site.span.contains({*offset, *offset})) continue;
    if (result) {
      result->text += as_markdown ? "\n\n---\n\n" : "\n\n";
    } else {
      result = {locator.locate(finding.site).range};
    }
    result->text += explanation(finding, as_markdown);
  }
  return result;
}

}  // namespace torchleak::lsp
