#include "engine/analysis.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "engine/file_run.hpp"
#include "project/importers.hpp"
#include "project/parallel.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

using Files = std::vector<const File*>;

/// Skipping would save little in a project with less code than this.
bool is_small(const Project& project) {
  constexpr std::size_t kSmallBytes = 200'000;
  std::size_t bytes = 0;
  return project.members().size() == 1 || std::ranges::all_of(project.members(), [&](const File* file) {
           return (bytes += file->source().text().size()) < kSmallBytes;
         });
}

/// A real caller knows better than our unknown arguments did.
bool is_overruled(const Provisional& found, const Run& all) {
  if (!found.is_driven) return all.called.contains(found.entry_function);
  // A loop that reads a data set directly says nothing of what a loader's workers do with it.
  if (found.is_in_item_access && found.function != found.entry_function)
    return all.called_by_real_loader.contains(found.function);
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
    finding.alternative.reset();
  }
  return true;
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
    if (!kept || kept->safety != Safety::Safe) continue;
    if (other && other->safety == Safety::Safe && other->edits == kept->edits) continue;
    kept->safety = Safety::Unsafe;
    kept->doubt = other && !other->doubt.empty() ? other->doubt : "another caller needs another fix";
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

/// Runs the wanted files and those that can change their findings.
class Scheduler {
 public:
  Scheduler(const Project& project, const Files& wanted, const Setup& setup)
      : project_(project), setup_(setup), wanted_(wanted.begin(), wanted.end()), mentions_(project) {
    if (is_small(project)) return;
    const auto cleanup = std::ranges::find(setup.rules, "cleanup-in-loop", &Rule::name);
    relevance_.emplace(
        project, [&](std::string_view package) { return setup.models->describes(package); },
        cleanup != setup.rules.end() && setup.is_on(*cleanup));
  }

  Analysis analyse(const Files& wanted) && {
    run(with_importers(project_, wanted, setup_.jobs), false);
    Files acquitters = with_importers(project_, files_that_can_acquit(), setup_.jobs);
    std::erase_if(acquitters, [&](const File* file) { return runs_.contains(file); });
    run(acquitters, false);
    std::vector<Standing> standing = merged();
    for (Files again; !(again = partial_runs_behind(standing)).empty(); standing = merged()) run(again, true);

    Analysis analysis;
    for (Standing& one : standing) analysis.findings.push_back(std::move(one.finding));
    analysis.findings = without_repeats(std::move(analysis.findings));
    for (auto& [file, run] : runs_) {
      if (!wanted_.contains(file)) continue;
      if (std::ranges::none_of(run.skipped, &Skipped::is_whole_file)) ++analysis.files_checked;
      std::ranges::move(run.skipped, std::back_inserter(analysis.skipped));
    }
    return analysis;
  }

 private:
  /// A finding that no other run overrules.
  struct Standing {
    Finding finding;
    const File* run_of;
    const Provisional* source;
  };
  struct ByPath {
    bool operator()(const File* a, const File* b) const { return a->path().native() < b->path().native(); }
  };

  /// Otherwise one thread would read a package's modules in turn, while the others wait for the same ones.
  /// Returns the larger files first, so that the threads end together.
  Files surveyed(Files files) const {
    std::vector<std::pair<std::size_t, const File*>> sized(files.size());
    parallel_for(files.size(), setup_.jobs, [&](std::size_t i) {
      try {
        files[i]->survey();
        sized[i] = {files[i]->source().text().size(), files[i]};
      } catch (const std::bad_alloc&) {
        // Its run tries again, and names it.
        sized[i] = {0, files[i]};
      }
    });
    std::ranges::stable_sort(sized, std::greater(), [](const auto& one) { return one.first; });
    std::ranges::transform(sized, files.begin(), [](const auto& one) { return one.second; });
    return files;
  }

  void run(const Files& chosen, bool is_whole) {
    const Files files = surveyed(chosen);
    std::vector<Run*> slots;
    for (const File* file : files) slots.push_back(&runs_[file]);
    started_ += files.size();
    parallel_for(files.size(), setup_.jobs, [&](std::size_t i) {
      const File& file = *files[i];
      Run& run = *slots[i];
      try {
        const bool runs_everything =
            is_whole || setup_.analyses_everything || !relevance_ || relevance_->is_script(file);
        run = run_file(project_, file, setup_, mentions_,
                       {relevance_ ? &*relevance_ : nullptr, runs_everything});
        if (wanted_.contains(&file) && run.may_be_broken) list_syntax_errors(file, run.skipped);
      } catch (const std::bad_alloc&) {
        run = {.skipped = {{file.path(), "there was not enough memory to analyse it"}}};
      }
      if (setup_.on_progress) setup_.on_progress(++done_, started_);
    });
  }

  /// A finding in a helper moves into a wanted file if the helper's other callers acquit it, so they must run
  /// too.
  Files files_that_can_acquit() const {
    std::set<const File*> files;
    for (const auto& [file, run] : runs_) {
      for (const Provisional& found : run.findings) {
        const std::vector<Site>& stack = found.finding.callers;
        if (std::ranges::none_of(stack, [&](const Site& site) { return wanted_.contains(site.file); }))
          continue;
        files.insert(found.finding.site.file);
        for (const Site& site : stack) files.insert(site.file);
      }
    }
    std::erase_if(files, [&](const File* file) { return wanted_.contains(file); });
    return {files.begin(), files.end()};
  }

  std::vector<Standing> merged() const {
    Run all;
    for (const auto& [file, run] : runs_) {
      all.acquitted.insert(run.acquitted.begin(), run.acquitted.end());
      all.called.insert(run.called.begin(), run.called.end());
      all.called_in_real_loop.insert(run.called_in_real_loop.begin(), run.called_in_real_loop.end());
      all.called_by_real_loader.insert(run.called_by_real_loader.begin(), run.called_by_real_loader.end());
      all.called_in_loop.insert(run.called_in_loop.begin(), run.called_in_loop.end());
    }
    std::vector<Standing> standing;
    for (const auto& [file, run] : runs_) {
      for (const Provisional& found : run.findings) {
        if (is_overruled(found, all)) continue;
        Finding finding = found.finding;
        if (find_unacquitted_site(finding, all) && wanted_.contains(finding.site.file))
          standing.push_back({std::move(finding), file, &found});
      }
    }
    return standing;
  }

  /// Skipping only screens. What is reported rests on whole runs: of the file that found it, and of those
  /// that call the functions on its stack.
  Files partial_runs_behind(const std::vector<Standing>& standing) const {
    if (!relevance_) return {};
    std::set<const File*> finders;
    std::vector<Relevance::Spot> functions;
    for (const auto& [finding, run_of, source] : standing) {
      finders.insert(run_of);
      finders.insert(source->finding.site.file);
      functions.emplace_back(source->finding.site.file, source->finding.site.span.begin);
      for (const Site& caller : source->finding.callers)
        functions.emplace_back(caller.file, caller.span.begin);
      if (source->entry_function != nullptr)
        functions.emplace_back(source->entry_file, source->entry_function->span.begin);
    }
    Files again;
    Files others;
    for (const auto& [file, run] : runs_) {
      if (run.is_partial) (finders.contains(file) ? again : others).push_back(file);
    }
    std::ranges::copy(relevance_->callers_among(others, functions), std::back_inserter(again));
    return again;
  }

  const Project& project_;
  const Setup& setup_;
  std::set<const File*> wanted_;
  Mentions mentions_;
  /// Empty when nothing is skipped or rationed.
  std::optional<Relevance> relevance_;
  std::map<const File*, Run, ByPath> runs_;
  std::size_t started_ = 0;
  std::atomic<std::size_t> done_ = 0;
};

}  // namespace

Analysis analyse(const Project& project, const Files& files, const Setup& setup) {
  return Scheduler(project, files, setup).analyse(files);
}

}  // namespace torchleak
