#include "report/report.hpp"
#include "report/repository.hpp"
#include "source/text.hpp"
#include "source/unicode.hpp"

namespace torchleak {
namespace {

std::string escaped(std::string_view text, bool is_property) {
  std::string out;
  const char* separator = "";
  for (const std::string_view line : split(text, '\n')) {
    out += std::exchange(separator, "%0A");
    const char* carriage_return = "";
    for (const std::string_view part : split(line, '\r')) {
      out += std::exchange(carriage_return, "%0D");
      for (const char c : printable(part))
        out += c == '%'                  ? "%25"
               : c == ':' && is_property ? "%3A"
               : c == ',' && is_property ? "%2C"
                                         : std::string(1, c);
    }
  }
  return out;
}

std::string_view command_for(Severity severity) {
  return severity == Severity::Note ? "notice" : name_of(severity);
}

}  // namespace

void write_github(std::ostream& out, const Analysis& analysis) {
  Repository repository;
  for (const Finding& finding : analysis.findings) {
    const std::string path = repository.path_of(finding.site.file->path()).generic_string();
    const Region region = repository.hosted(*finding.site.file).region(finding.site.span);
    const std::string code(finding.rule->code);
    out << "::" << command_for(finding.severity)
        << " title=" << escaped(code + " " + std::string(finding.rule->name), true)
        << ",file=" << escaped(path, true) << ",line=" << region.line << ",endLine=" << region.end_line;
    if (region.line == region.end_line) out << ",col=" << region.column << ",endColumn=" << region.end_column;
    // GitHub shows few annotations, and the log has only the message.
    std::string text = path + ":" + std::to_string(region.line) + ":" + std::to_string(region.column) + ": " +
                       cell_prefix(finding.site);
    text.append(code).append(" ").append(finding.message);
    if (!finding.help.empty()) text += "\nhelp: " + finding.help;
    if (finding.verification) text += "\nrun: " + describe(*finding.verification);
    out << "::" << escaped(text, false) << '\n';
  }
  for (const Skipped& skipped : analysis.skipped) {
    const std::string path = repository.path_of(skipped.path).generic_string();
    out << (skipped.is_whole_file ? "::error title=not checked" : "::warning title=partly checked")
        << ",file=" << escaped(path, true) << "::" << escaped(path + ": " + skipped.reason, false) << '\n';
  }
}

}  // namespace torchleak
