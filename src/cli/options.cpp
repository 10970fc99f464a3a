#include "cli/options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <thread>

namespace torchleak {
namespace {

constexpr unsigned kMostJobs = 1024;

/// An option that takes one comma-separated list each time that it is given, and so never swallows a path.
CLI::Option* add_list(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
  return app.add_option(name, values, help)->delimiter(',')->allow_extra_args(false)->type_name("LIST");
}

void add_verify_options(CLI::App& app, VerifyOptions& verify) {
  app.option_defaults()->group("Verifier");
  app.add_flag("--verify", verify.is_on, "Run each finding's snippet on stand-ins, and measure it");
  app.add_option("--verify-at", verify.at, "Test one line for one rule, flagged or not")
      ->type_name("FILE:LINE:CODE");
  app.add_option("--python", verify.python, "The Python that has torch (default: the active environment's)")
      ->type_name("EXE");
  app.add_option("--keep-snippets", verify.keep_in, "Save the snippets here, as scripts to run again")
      ->type_name("DIR");
  app.option_defaults()->group("Options");
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments, std::ostream& out) {
  Options options;
  std::vector<std::string> select;
  std::string fail_on = "warning";
  CLI::App app("Finds the lines that make PyTorch programs leak memory.", "torchleak-lint");
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "torchleak-lint " TORCHLEAK_VERSION, "Print the version and exit");
  app.add_option("--stdin-filename", options.stdin_filename, "The path that standard input stands for")
      ->type_name("NAME");
  app.add_option("--output-format", options.output_format, "How to print findings (default: full)")
      ->check(CLI::IsMember({"full", "concise", "json"}))
      ->type_name("");
  app.add_option("--output-file", options.output_file, "Write findings here")->type_name("FILE");
  app.add_flag("--statistics", options.statistics, "Count the findings of each rule");
  app.add_flag("--force-exclude", options.force_exclude, "Apply excludes to named files too");
  app.add_flag("--isolated", options.isolated, "Read no settings files");
  app.add_option("--jobs", options.jobs, "Threads to use (default: one for each core)")
      ->check(CLI::Range(1U, kMostJobs).description(""))
      ->type_name("N");
  app.add_option("--fail-on", fail_on, "The least severity that exits 1 (default: warning)")
      ->check(CLI::IsMember({"error", "warning", "note"}))
      ->type_name("");
  app.add_flag("--exit-zero", options.exit_zero, "Exit 0 whatever is found");
  app.add_option("--explain", options.explain, "Print a rule's manual page")->type_name("RULE");
  app.add_flag("--list-rules", options.list_rules, "List the rules");
  add_verify_options(app, options.verify);
  app.option_defaults()->take_all();
  app.add_option("paths", options.paths, "Files and folders to check (default: .); - reads standard input")
      ->type_name("");
  const CLI::Option* selects =
      add_list(app, "--select", select, "Run only these rules: codes, prefixes, names or ALL");
  add_list(app, "--extend-select", options.selection.extend_select, "Run these rules too");
  add_list(app, "--ignore", options.selection.ignore, "Do not run these rules");
  add_list(app, "--exclude", options.excludes, "Leave out paths that match these patterns")
      ->type_name("GLOB");

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request, out, out);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; --help lists the options");
  }
  if (selects->count() > 0) options.selection.select = select;
  options.fail_on = fail_on == "error"  ? Severity::Error
                    : fail_on == "note" ? Severity::Note
                                        : Severity::Warning;
  if (options.jobs == 0) options.jobs = std::max(1U, std::thread::hardware_concurrency());
  if (options.verify.at) options.paths = {file_to_verify(*options.verify.at)};
  if (options.paths.empty()) options.paths = {options.stdin_filename.empty() ? "." : "-"};
  return options;
}

}  // namespace torchleak
