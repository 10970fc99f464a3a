#include "cli/command.hpp"

#include <iomanip>

#include "cli/lint.hpp"
#include "engine/suppression.hpp"
#include "lsp/serve.hpp"
#include "source/unicode.hpp"

namespace torchleak {
namespace {

void list_rules(std::ostream& out) {
  for (const Rule& rule : all_rules()) {
    out << rule.code << "  " << std::left << std::setw(25) << rule.name << std::setw(9)
        << name_of(rule.check->severity) << rule.check->summary
        << (rule.check->is_on_by_default ? "" : " (off by default)") << '\n';
  }
}

void explain(const std::string& selector, std::ostream& out) {
  const Rule& unused = unused_suppression();
  const char* separator = "";
  for (const Rule* rule : selector == unused.code || selector == unused.name
                              ? RuleSet{&unused}
                              : rules_matching(all_rules(), selector))
    out << std::exchange(separator, "\n") << rule->page;
}

}  // namespace

int run_command(const std::vector<std::string>& arguments, const Streams& streams) {
  try {
    const std::optional<Options> options = parse_options(arguments, streams.out);
    if (!options) return kClean;
    if (options->lsp) return serve_lsp(options->overrides, options->jobs, TORCHLEAK_VERSION);
    if (options->list_rules) {
      list_rules(streams.out);
    } else if (options->explain) {
      explain(*options->explain, streams.out);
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
