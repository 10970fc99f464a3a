#include "lsp/code_actions.hpp"

#include <algorithm>
#include <cctype>

#include "engine/suppression.hpp"
#include "fix/fixer.hpp"
#include "lsp/difference.hpp"

namespace torchleak::lsp {
namespace {

bool is_wanted(std::string_view kind, const CodeActionQuery& query) {
  return !query.only || std::ranges::any_of(*query.only, [&](const std::string& wanted) {
    return wanted.empty() || kind == wanted || kind.starts_with(wanted + '.');
  });
}

bool has_safe_fix(const Finding& finding) { return finding.fix && finding.fix->safety == Safety::Safe; }

std::string capitalised(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

void add_quick_fixes(const Report& report, const Location& selection, Locator& locator,
                     std::vector<CodeAction>& actions) {
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Finding& finding = report.findings[i];
    const Diagnostic& diagnostic = report.diagnostics[i];
    // A cursor in the indent or after the statement still means this line.
    const Range lines{{diagnostic.location.range.start.line, 0},
                      {diagnostic.location.range.end.line, UINT32_MAX}};
    if (diagnostic.location.uri != selection.uri || !lines.touches(selection.range)) continue;
    const auto offer = [&](const Fix& fix, const std::string& remark) {
      actions.push_back({capitalised(fix.title) + remark, std::string(kQuickFix),
                         locator.text_edits(*report.file, fix.edits), diagnostic,
                         fix.safety == Safety::Safe});
    };
    for (const std::optional<Fix>& fix : {finding.fix, finding.alternative}) {
      if (fix)
        offer(*fix,
              " (" + std::string(finding.rule->code) + (fix->safety == Safety::Safe ? ")" : ", unsafe)"));
    }
    if (const std::optional<Fix> ignore = suppressing_fix(finding)) offer(*ignore, "");
  }
}

/// What `--fix` would do to the document.
std::vector<Edit> all_safe_fixes(const Report& report) {
  if (std::ranges::none_of(report.findings, has_safe_fix)) return {};
  Request request = report.workspace->request();
  request.only = {report.file->path()};
  request.overrides.unsafe_fixes = false;
  const Fixed fixed = fix_in_memory(std::move(request));
  const File* after = fixed.workspace->find(report.file->path()).second;
  if (after == nullptr) return {};
  const std::vector<NotebookCell> old_cells = cells_of(report.file->source());
  const std::vector<NotebookCell> new_cells = cells_of(after->source());
  std::vector<Edit> edits;
  for (std::size_t i = 0; i < old_cells.size(); ++i) {
    const Span cell = old_cells[i].span;
    for (Edit& edit :
         difference(report.file->source().text(cell), after->source().text(new_cells.at(i).span)))
      edits.push_back({{cell.begin + edit.span.begin, cell.begin + edit.span.end}, std::move(edit.text)});
  }
  return edits;
}

}  // namespace

std::vector<CodeAction> code_actions(const Report& report, const Buffer& buffer, const CodeActionQuery& query,
                                     Locator& locator) {
  std::vector<CodeAction> actions;
  if (is_wanted(kQuickFix, query)) add_quick_fixes(report, {buffer.uri, query.range}, locator, actions);
  // It takes several checks, too many to spend on each move of the cursor.
  if (!is_wanted(kOurFixAll, query) || (query.is_automatic && !query.only)) return actions;
  if (const std::vector<Edit> edits = all_safe_fixes(report); !edits.empty()) {
    actions.push_back({"Apply all safe torchleak-lint fixes",
                       std::string(is_wanted(kFixAll, query) ? kFixAll : kOurFixAll),
                       locator.text_edits(*report.file, edits)});
  }
  return actions;
}

}  // namespace torchleak::lsp
