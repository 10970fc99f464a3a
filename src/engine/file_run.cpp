#include "engine/file_run.hpp"

#include <algorithm>

#include "facts/effort.hpp"
#include "syntax/survey.hpp"

namespace torchleak {
namespace {

/// A rule that is off still keeps those that yield to it from saying the same in worse words.
bool is_needed(const Rule& rule, const Setup& setup) {
  return std::ranges::any_of(setup.rules, [&](const Rule& other) {
    return setup.is_on(other) && (&other == &rule || contains(other.check->yields_to, rule.code));
  });
}

Verdicts ask_rules(const Trace& trace, const Setup& setup, const Mentions& mentions) {
  constexpr std::size_t kVisitsPerFile = 20'000'000;
  const Effort effort(kVisitsPerFile);
  const Facts facts(trace, mentions);
  Verdicts verdicts;
  for (const Rule& rule : setup.rules) {
    if (!is_needed(rule, setup)) continue;
    Reporter reporter(rule, setup.thresholds, verdicts);
    rule.check->run(facts, reporter);
  }
  return verdicts;
}

}  // namespace

void list_syntax_errors(const File& file, std::vector<Skipped>& skipped) {
  const std::vector<SyntaxError> errors = file.tree().errors();
  if (errors.empty()) return;
  constexpr std::size_t kMostListed = 5;
  std::string reason;
  for (const SyntaxError& error : std::span(errors).first(std::min(errors.size(), kMostListed))) {
    reason += (reason.empty() ? "" : "; ") + error.cause + " at " + line_in_words(file, error.offset) +
              ", so " + (error.function.empty() ? "that statement" : in_ticks(std::string(error.function))) +
              " was not checked";
  }
  if (errors.size() > kMostListed) reason += "; and " + counted(errors.size() - kMostListed, "more error");
  const Nodes statements = file.tree().root().children;
  const bool nothing_parses =
      std::ranges::all_of(statements, [](const Node* node) { return node->kind == Syntax::Broken; });
  skipped.push_back({file.path(), reason, nothing_parses});
}

Run run_file(const Project& project, const File& file, const Setup& setup, const Mentions& mentions,
             const Focus& focus) {
  Run run;
  if (!file.failure().empty()) {
    run.skipped.push_back({file.path(), file.failure()});
    return run;
  }
  run.may_be_broken = setup.analyses_everything || file.survey().may_be_broken;
  run.is_partial = !focus.runs_everything;
  if ((run.is_partial && !focus.relevance->covers(file)) || file.is_for_another_framework()) return run;
  const std::unique_ptr<Trace> trace = interpret(project, file, *setup.models, focus);
  run.may_be_broken = run.may_be_broken || trace->met_broken_code;
  Verdicts verdicts;
  try {
    verdicts = ask_rules(*trace, setup, mentions);
  } catch (const Effort::Exhausted&) {
    run.skipped.push_back({file.path(), "it is past the limit on analysis effort"});
  }
  run.acquitted = std::move(verdicts.acquitted);
  for (Candidate& candidate : verdicts.candidates) {
    const Entry& entry = *candidate.entry;
    if (!entry.ran_out_of_budget)
      run.findings.push_back({std::move(candidate.finding), entry.function, entry.file, candidate.function,
                              entry.is_driven, candidate.is_in_item_access});
  }
  std::string given_up;
  for (const Entry& entry : trace->entries) {
    if (entry.ran_out_of_budget) {
      if (given_up.empty())
        given_up = entry.function != nullptr ? in_ticks(std::string(entry.function->text)) : "the top level";
      continue;
    }
    // An entry calls its own function, and a class's stand-in constructor call is no real caller either.
    const auto is_callee = [&](const Function* function) { return function != entry.function; };
    std::ranges::copy_if(entry.called, std::inserter(run.called, run.called.end()), is_callee);
    std::ranges::copy_if(entry.called_in_loop, std::inserter(run.called_in_loop, run.called_in_loop.end()),
                         is_callee);
    if (entry.is_driven) continue;
    run.called_in_real_loop.insert(entry.called_in_loop.begin(), entry.called_in_loop.end());
    run.called_by_real_loader.insert(entry.called_for_item.begin(), entry.called_for_item.end());
  }
  if (!given_up.empty())
    run.skipped.push_back(
        {file.path(), given_up + " is past the limit on analysis effort, and was not checked", false});
  return run;
}

}  // namespace torchleak
