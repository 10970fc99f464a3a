#include "engine/selection.hpp"

#include <algorithm>

#include "source/text.hpp"

namespace torchleak {
namespace {

std::size_t specificity(std::string_view selector) {
  constexpr std::size_t kWholeCode = 5;
  return lower_case(selector) == "all" ? 0 : std::min(selector.size(), kWholeCode);
}

}  // namespace

RuleSet rules_matching(std::span<const Rule> rules, std::string_view selector) {
  const std::string wanted = lower_case(trim(selector));
  RuleSet matched;
  std::vector<std::string_view> spellings;
  for (const Rule& rule : rules) {
    const bool is_prefix = wanted.starts_with("tl") && lower_case(rule.code).starts_with(wanted);
    if (wanted == "all" || wanted == rule.name || is_prefix) matched.insert(&rule);
    spellings.insert(spellings.end(), {rule.code, rule.name});
  }
  if (!matched.empty()) return matched;
  throw UsageError("unknown rule '" + std::string(selector) + "'" +
                   suggestion(selector, spellings, "; --list-rules shows them all"));
}

RuleSet Selection::applied_to(std::span<const Rule> rules, RuleSet enabled) const {
  std::vector<std::pair<std::string_view, bool>> steps;
  if (select) {
    enabled.clear();
    for (const std::string& selector : *select) steps.emplace_back(trim(selector), true);
  }
  for (const std::string& selector : extend_select) steps.emplace_back(trim(selector), true);
  for (const std::string& selector : ignore) steps.emplace_back(trim(selector), false);
  std::ranges::stable_sort(steps, {}, [](const auto& step) { return specificity(step.first); });
  for (const auto& [selector, enables] : steps) {
    if (selector.empty()) continue;
    for (const Rule* rule : rules_matching(rules, selector)) {
      if (enables) {
        enabled.insert(rule);
      } else {
        enabled.erase(rule);
      }
    }
  }
  return enabled;
}

RuleSet default_rules(std::span<const Rule> rules) {
  RuleSet enabled;
  for (const Rule& rule : rules) {
    if (rule.check->is_on_by_default) enabled.insert(&rule);
  }
  return enabled;
}

}  // namespace torchleak
