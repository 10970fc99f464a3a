#include "engine/analysis.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "facts/effort.hpp"
#include "flow/interpret.hpp"
#include "project/importers.hpp"
#include "project/parallel.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

/// A finding that stands only if nobody turns out to call the function that it was found from.
struct Provisional {
  Finding finding;
  const Function* entry_function = nullptr;
  const Function* function = nullptr;
  bool is_driven = false;
};

/// What is kept of one file's run.
struct Run {
  std::vector<Provisional> findings;
  std::vector<Skipped> skipped;
  std::set<std::pair<const Rule*, Site>> acquitted;
  std::set<Site> doubted;
  bool may_be_broken = false;
  std::unordered_set<const Function*> called;
  std::unordered_set<const Function*> called_in_loop;
  std::unordered_set<const Function*> called_in_real_loop;
};

std::string location(const File& file, std::uint32_t offset) {
  const Position position = file.source().position(offset);
  return (position.cell != 0 ? "cell " + std::to_string(position.cell) + ", " : "") + "line " +
         std::to_string(position.line);
}

void list_syntax_errors(const File& file, std::vector<Skipped>& skipped) {
  const std::vector<SyntaxError> errors = file.tree().errors();
  if (errors.empty()) return;
  constexpr std::size_t kMostListed = 5;
  std::string reason;
  for (const SyntaxError& error : std::span(errors).first(std::min(errors.size(), kMostListed))) {
    reason += (reason.empty() ? "" : "; ") + error.cause + " at " + location(file, error.offset) + ", so " +
              (error.function.empty() ? "that statement" : in_ticks(std::string(error.function))) +
              " was not checked";
  }
  if (errors.size() > kMostListed) reason += "; and " + counted(errors.size() - kMostListed, "more error");
  const Nodes statements = file.tree().root().children;
  const bool nothing_parses =
      std::ranges::all_of(statements, [](const Node* node) { return node->kind == Syntax::Broken; });
  skipped.push_back({file.path(), reason, nothing_parses});
}

Verdicts ask_rules(const Trace& trace, const Setup& setup, const Mentions& mentions) {
  constexpr std::size_t kVisitsPerFile = 20'000'000;
  const Effort effort(kVisitsPerFile);
  const Facts facts(trace, mentions);
  Verdicts verdicts;
  for (const Rule& rule : setup.rules) {
    Reporter reporter(rule, setup.thresholds, verdicts);
    rule.check->run(facts, reporter);
  }
  return verdicts;
}

Run run_file(const Project& project, const File& file, const Setup& setup, const Mentions& mentions,
             const Relevance& relevance) {
  Run run;
  if (!file.failure().empty()) {
    run.skipped.push_back({file.path(), file.failure()});
    return run;
  }
  run.may_be_broken = setup.analyses_everything || file.survey().may_be_broken;
  if ((!setup.analyses_everything && !relevance.covers(file)) || file.is_for_another_framework()) return run;
  const std::unique_ptr<Trace> trace =
      interpret(project, file, *setup.models, {&relevance, setup.analyses_everything});
  run.may_be_broken = run.may_be_broken || trace->met_broken_code;
  Verdicts verdicts;
  try {
    verdicts = ask_rules(*trace, setup, mentions);
  } catch (const Effort::Exhausted&) {
    run.skipped.push_back({file.path(), "it is past the limit on analysis effort"});
  }
  run.acquitted = std::move(verdicts.acquitted);
  run.doubted = std::move(verdicts.doubted);
  for (Candidate& candidate : verdicts.candidates) {
    const Entry& entry = *candidate.entry;
    if (!entry.ran_out_of_budget)
      run.findings.push_back(
          {std::move(candidate.finding), entry.function, candidate.function, entry.is_driven});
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
    if (!entry.is_driven)
      run.called_in_real_loop.insert(entry.called_in_loop.begin(), entry.called_in_loop.end());
  }
  if (!given_up.empty())
    run.skipped.push_back(
        {file.path(), given_up + " is past the limit on analysis effort, and was not checked", false});
  return run;
}

/// A real caller knows better than our unknown arguments did.
bool is_overruled(const Provisional& found, const Run& all) {
  if (!found.is_driven) return all.called.contains(found.entry_function);
  // A library's own examples try few of its settings, so what they do not reach stays as the driver found it.
  return found.function == found.entry_function ? all.called_in_loop.contains(found.function)
                                                : all.called_in_real_loop.contains(found.function);
}

/// Moves a finding out of code that is right for other callers. False when there is nowhere to move it.
bool find_unacquitted_site(Finding& finding, const Run& all) {
  for (std::size_t next = 0; all.acquitted.contains({finding.rule, finding.site}); ++next) {
    if (next == finding.callers.size()) return false;
    if (next == 0) finding.note(finding.site, "it happens here, in code that other callers need as it is");
    finding.site = finding.callers[next];
    finding.fix.reset();
  }
  return true;
}

/// A finding in a helper moves into a wanted file if the helper's other callers acquit it, so they must run
/// too.
std::vector<const File*> files_that_can_acquit(const std::vector<Run>& runs,
                                               const std::set<const File*>& wanted) {
  std::set<const File*> files;
  for (const Run& run : runs) {
    for (const Provisional& found : run.findings) {
      const std::vector<Site>& stack = found.finding.callers;
      if (std::ranges::none_of(stack, [&](const Site& site) { return wanted.contains(site.file); })) continue;
      files.insert(found.finding.site.file);
      for (const Site& site : stack) files.insert(site.file);
    }
  }
  std::erase_if(files, [&](const File* file) { return wanted.contains(file); });
  return {files.begin(), files.end()};
}

/// One finding for each rule and site, the most severe; and one rule for each statement, where rules overlap.
std::vector<Finding> without_repeats(std::vector<Finding> findings) {
  const auto key = [](const Finding& finding) {
    return std::tuple(finding.site.file, finding.site.span.begin, finding.rule->code);
  };
  std::ranges::stable_sort(findings, [&](const Finding& a, const Finding& b) {
    if (a.site.file != b.site.file) return a.site.file->path() < b.site.file->path();
    return key(a) != key(b) ? key(a) < key(b) : a.severity > b.severity;
  });
  // A fix is safe only if it is the safe one for every caller.
  for (std::size_t first = 0, i = 1; i < findings.size(); ++i) {
    if (key(findings[i]) != key(findings[first])) first = i;
    std::optional<Fix>& kept = findings[first].fix;
    const std::optional<Fix>& other = findings[i].fix;
    if (kept && (!other || other->safety != Safety::Safe || other->edits != kept->edits))
      kept->safety = Safety::Unsafe;
  }
  findings.erase(std::ranges::unique(findings, {}, key).begin(), findings.end());
  std::multimap<Site, std::string_view> codes;
  for (const Finding& finding : findings) codes.emplace(finding.site, finding.rule->code);
  std::erase_if(findings, [&](const Finding& finding) {
    const auto [first, last] = codes.equal_range(finding.site);
    return std::any_of(first, last, [&](const auto& other) {
      return contains(finding.rule->check->yields_to, other.second);
    });
  });
  return findings;
}

}  // namespace

Analysis analyse(const Project& project, const std::vector<const File*>& files, const Setup& setup) {
  const unsigned jobs = setup.jobs;
  std::vector<const File*> callers = with_importers(project, files, jobs);
  std::ranges::sort(callers, {}, &File::path);
  const std::set<const File*> wanted(files.begin(), files.end());
  const Mentions mentions(project);
  const Relevance relevance(project, setup.effects, jobs);
  std::vector<Run> runs;
  std::atomic<std::size_t> done = 0;
  const auto run_new_callers = [&] {
    const std::size_t first = runs.size();
    runs.resize(callers.size());
    parallel_for(callers.size() - first, jobs, [&](std::size_t offset) {
      const File& file = *callers[first + offset];
      Run& run = runs[first + offset];
      try {
        run = run_file(project, file, setup, mentions, relevance);
        if (wanted.contains(&file) && run.may_be_broken) list_syntax_errors(file, run.skipped);
      } catch (const std::bad_alloc&) {
        run = {.skipped = {{file.path(), "there was not enough memory to analyse it"}}};
      }
      if (setup.on_progress) setup.on_progress(++done, runs.size());
    });
  };
  run_new_callers();
  const std::set<const File*> already_run(callers.begin(), callers.end());
  for (const File* file : with_importers(project, files_that_can_acquit(runs, wanted), jobs)) {
    if (!already_run.contains(file)) callers.push_back(file);
  }
  run_new_callers();

  Run all;
  for (Run& run : runs) {
    all.acquitted.merge(run.acquitted);
    all.doubted.merge(run.doubted);
    all.called.merge(run.called);
    all.called_in_real_loop.merge(run.called_in_real_loop);
    all.called_in_loop.merge(run.called_in_loop);
  }
  Analysis analysis;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (Provisional& found : runs[i].findings) {
      if (found.finding.fix && all.doubted.contains(found.finding.site))
        found.finding.fix->safety = Safety::Unsafe;
      if (!is_overruled(found, all) && find_unacquitted_site(found.finding, all) &&
          wanted.contains(found.finding.site.file))
        analysis.findings.push_back(std::move(found.finding));
    }
    if (!wanted.contains(callers[i])) continue;
    if (std::ranges::none_of(runs[i].skipped, &Skipped::is_whole_file)) ++analysis.files_checked;
    std::ranges::move(runs[i].skipped, std::back_inserter(analysis.skipped));
  }
  analysis.findings = without_repeats(std::move(analysis.findings));
  return analysis;
}

}  // namespace torchleak
