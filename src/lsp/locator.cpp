#include "lsp/locator.hpp"

#include <algorithm>

#include "lsp/uri.hpp"

namespace torchleak::lsp {
namespace {

NotebookCell cell_at(const SourceFile& source, std::uint32_t offset) {
  NotebookCell found;
  for (const NotebookCell& cell : cells_of(source)) {
    if (cell.span.begin <= offset) found = cell;
  }
  return found;
}

}  // namespace

std::vector<NotebookCell> cells_of(const SourceFile& source) {
  if (!source.is_notebook()) return {{0, {0, static_cast<std::uint32_t>(source.text().size())}}};
  std::vector<NotebookCell> cells = source.cells();
  for (NotebookCell& cell : cells) --cell.span.end;
  return cells;
}

const Document* Locator::document_of(const File& file) const {
  return file.path() == subject_.path ? &subject_ : open_.at(file.path());
}

const Lines& Locator::lines_of(const File& file, Span cell) {
  return lines_.try_emplace({&file, cell}, file.source().text(cell), encoding_).first->second;
}

std::uint32_t Locator::mark_width(const Document& document) const {
  const bool has_mark = !document.is_notebook && document.buffer_of_cell(0).text.starts_with(kByteOrderMark);
  return has_mark ? width_of(kByteOrderMark, encoding_) : 0;
}

Location Locator::locate(const Site& site) {
  const File& file = *site.file;
  const Document* document = document_of(file);
  // The cells of a notebook have no URI until it is opened.
  if (file.source().is_notebook() && (document == nullptr || !document->is_notebook))
    return {uri_of_path(file.path())};
  const NotebookCell cell = cell_at(file.source(), site.span.begin);
  const auto position_of = [&](std::uint32_t offset) {
    Position position =
        lines_of(file, cell.span).position_of(std::min(offset, cell.span.end) - cell.span.begin);
    if (position.line == 0 && document != nullptr) position.character += mark_width(*document);
    return position;
  };
  return {document != nullptr ? document->buffer_of_cell(cell.number).uri : uri_of_path(file.path()),
          {position_of(site.span.begin), position_of(site.span.end)}};
}

Diagnostic Locator::diagnostic(const Finding& finding) {
  Diagnostic result{locate(finding.site), finding.rule, finding.severity, finding.message};
  for (const TraceStep& step : finding.trace) result.related.push_back({locate(step.site), step.message});
  return result;
}

std::vector<TextEdit> Locator::text_edits(const File& file, const std::vector<Edit>& edits) {
  std::vector<TextEdit> result;
  for (const Edit& edit : edits) {
    const Buffer& buffer = subject_.buffer_of_cell(cell_at(file.source(), edit.span.begin).number);
    result.push_back({locate({&file, edit.span}), buffer.version, with_line_ends_of(buffer.text, edit.text)});
  }
  return result;
}

std::optional<std::uint32_t> Locator::offset_of(const File& file, const Buffer& buffer, Position position) {
  if (position.line == 0) position.character -= std::min(position.character, mark_width(subject_));
  for (const NotebookCell& cell : cells_of(file.source())) {
    if (&subject_.buffer_of_cell(cell.number) == &buffer)
      return cell.span.begin + static_cast<std::uint32_t>(lines_of(file, cell.span).offset_of(position));
  }
  return std::nullopt;
}

}  // namespace torchleak::lsp
