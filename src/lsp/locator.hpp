#pragma once

#include <map>

#include "lsp/documents.hpp"
#include "lsp/lines.hpp"

namespace torchleak::lsp {

/// Converts between places in the text that the engine analysed and places in the editor's buffers.
/// It lives for one answer: the files and documents must not change under it.
class Locator {
 public:
  /// `subject` is the document being asked about, which need not be open.
  Locator(const Documents& open, const Document& subject, PositionEncoding encoding)
      : open_(open), subject_(subject), encoding_(encoding) {}

  Location locate(const Site& site);
  Diagnostic diagnostic(const Finding& finding);
  /// `file` is the subject's, here and below.
  std::vector<TextEdit> text_edits(const File& file, const std::vector<Edit>& edits);
  /// Nothing in a cell that was not analysed.
  std::optional<std::uint32_t> offset_of(const File& file, const Buffer& buffer, Position position);

 private:
  const Document* document_of(const File& file) const;
  const Lines& lines_of(const File& file, Span cell);
  /// The columns of a byte-order mark that the buffer has and the analysed text lacks.
  std::uint32_t mark_width(const Document& document) const;

  const Documents& open_;
  const Document& subject_;
  PositionEncoding encoding_;
  std::map<Site, Lines> lines_;
};

/// A notebook's code cells without the line break that joins them; for a script, all its text as cell 0.
std::vector<NotebookCell> cells_of(const SourceFile& source);

}  // namespace torchleak::lsp
