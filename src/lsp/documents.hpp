#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lsp/protocol.hpp"

namespace torchleak::lsp {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// What the editor shows in one buffer: a script, or one cell of a notebook.
struct Buffer {
  /// As the client spells it.
  std::string uri;
  std::string language;
  /// Unset for a file that is not open.
  std::optional<std::int64_t> version;
  std::string text;
  /// Goes up with every opening and change, whatever versions the client sends.
  std::uint64_t revision = 0;
};

struct Cell {
  std::string uri;
  bool is_code = true;
};

/// What is analysed as one file: a script or a notebook.
struct Document {
  std::filesystem::path path;
  /// Its path is made up, as for an untitled buffer, so no other file can depend on it.
  bool is_scratch = false;
  bool is_notebook = false;
  /// In order. A script is one cell.
  std::vector<Cell> cells;
  /// By normal URI.
  std::map<std::string, Buffer> buffers;

  const Buffer* buffer(std::string_view uri) const;
  /// The buffer of a cell that the engine counts from 1, or of the script for 0.
  const Buffer& buffer_of_cell(std::uint32_t number) const;
  /// What would be in its file.
  std::string bytes() const;
};

struct BufferChange {
  std::string uri;
  std::optional<std::int64_t> version;
  std::vector<Change> changes;
};

struct NotebookChange {
  /// Replaces `deleted` cells from `start` on.
  std::size_t start = 0;
  std::size_t deleted = 0;
  std::vector<Cell> inserted;
  std::vector<Buffer> opened;
  std::vector<std::string> closed;
  /// Cells whose kind may have changed.
  std::vector<Cell> updated;
  std::vector<BufferChange> edits;
};

/// The Python scripts and notebooks that the editor has open. Messages about anything else change nothing.
class Documents {
 public:
  /// Untitled buffers are analysed as if they lay in `scratch_folder`.
  Documents(PositionEncoding encoding, std::filesystem::path scratch_folder)
      : encoding_(encoding), scratch_folder_(std::move(scratch_folder)) {}

  void open_script(Buffer buffer);
  void change_script(const BufferChange& change);
  void open_notebook(const std::string& uri, NotebookChange contents);
  void change_notebook(const std::string& uri, NotebookChange change);
  /// Returns the path that it had.
  std::optional<std::filesystem::path> close(const std::string& uri);

  /// By normal URI.
  const std::map<std::string, Document>& all() const { return documents_; }
  const Document* holding(std::string_view buffer_uri) const;
  const Document* at(const std::filesystem::path& path) const;

 private:
  Document& open(const std::string& uri, bool is_notebook);
  void edit(Document& document, const BufferChange& change);

  PositionEncoding encoding_;
  std::filesystem::path scratch_folder_;
  std::map<std::string, Document> documents_;
  std::uint64_t revisions_ = 0;
};

/// A script that the editor asks about without opening it. Nothing when there is no such file to read.
std::optional<Document> read_script(const std::string& uri);

}  // namespace torchleak::lsp
