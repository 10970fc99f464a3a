#include "cli/command.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iomanip>
#include <iterator>
#include <sstream>

#include "cli/options.hpp"
#include "engine/workspace.hpp"
#include "report/report.hpp"
#include "source/unicode.hpp"

namespace torchleak {
namespace {

constexpr int kClean = 0;
constexpr int kFindings = 1;
constexpr int kMisuse = 2;

void list_rules(std::ostream& out) {
  for (const Rule& rule : all_rules()) {
    out << rule.code << "  " << std::left << std::setw(25) << rule.name << std::setw(9)
        << name_of(rule.check->severity) << rule.check->summary
        << (rule.check->is_on_by_default ? "" : " (off by default)") << '\n';
  }
}

Request make_request(const Options& options, std::istream& in) {
  Request request{.excludes = Patterns(std::filesystem::current_path()),
                  .force_exclude = options.force_exclude,
                  .jobs = options.jobs};
  for (const std::string& pattern : options.excludes) request.excludes.add(pattern);
  for (const std::string& path : options.paths) {
    request.paths.emplace_back(path == "-" && !options.stdin_filename.empty() ? options.stdin_filename
                                                                              : path);
    if (path == "-")
      request.buffers.try_emplace(normal_path(request.paths.back()), std::istreambuf_iterator<char>(in),
                                  std::istreambuf_iterator<char>());
  }
  return request;
}

void write_findings(std::ostream& out, const Analysis& analysis, const Options& options, bool colour) {
  if (options.output_format == "json") return write_json(out, analysis);
  if (options.statistics) {
    write_statistics(out, analysis);
  } else {
    (options.output_format == "full" ? write_full : write_concise)(out, analysis, colour);
  }
  write_summary(out, analysis);
}

void save(const std::string& path, const std::string& text) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush))
    throw UsageError("cannot write '" + path + "': " + std::generic_category().message(errno));
}

int lint(const Options& options, const Streams& streams) {
  const RuleSet enabled = options.selection.applied_to(all_rules(), default_rules(all_rules()));
  const Workspace workspace(make_request(options, streams.in));
  Analysis analysis = workspace.check(all_rules());
  std::erase_if(analysis.findings, [&](const Finding& finding) { return !enabled.contains(finding.rule); });
  if (options.verify.at || options.verify.is_on) verify(analysis, workspace, options.verify, streams.err);

  write_skipped(streams.err, analysis, streams.colour_err);
  if (analysis.files_checked == 0 && analysis.skipped.empty())
    streams.err << "warning: no Python files were found, so nothing was checked\n";
  if (options.output_format == "json" && options.statistics) write_statistics(streams.err, analysis);
  if (options.output_file.empty()) {
    write_findings(streams.out, analysis, options, streams.colour_out);
    if (!streams.out.flush()) throw UsageError("cannot write to standard output");
  } else {
    std::ostringstream text;
    write_findings(text, analysis, options, false);
    save(options.output_file, text.str());
  }
  const bool fails = std::ranges::any_of(analysis.skipped, &Skipped::is_whole_file) ||
                     std::ranges::any_of(analysis.findings, [&](const Finding& finding) {
                       return finding.severity >= options.fail_on;
                     });
  return fails && !options.exit_zero ? kFindings : kClean;
}

}  // namespace

int run_command(const std::vector<std::string>& arguments, const Streams& streams) {
  try {
    const std::optional<Options> options = parse_options(arguments, streams.out);
    if (!options) return kClean;
    if (options->list_rules) {
      list_rules(streams.out);
    } else if (options->explain) {
      const char* separator = "";
      for (const Rule* rule : rules_matching(all_rules(), *options->explain))
        streams.out << std::exchange(separator, "\n") << rule->page;
    } else {
      return lint(*options, streams);
    }
    return kClean;
  } catch (const std::exception& error) {
    streams.err << "torchleak-lint: " << printable(error.what()) << '\n';
    return kMisuse;
  }
}

}  // namespace torchleak
