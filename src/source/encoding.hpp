#pragma once

#include <string>
#include <string_view>

namespace torchleak {

/// Throws SourceError for UTF-16, UTF-32 and binary data.
void require_text(std::string_view bytes);

/// How a script's bytes spell its text.
class Encoding {
 public:
  Encoding() = default;
  /// From a byte-order mark or a `coding:` comment. Throws SourceError.
  explicit Encoding(std::string_view bytes);

  bool is_utf8() const { return name_.empty(); }
  std::size_t mark_size() const { return mark_size_; }
  std::string decode(std::string_view bytes) const;
  std::string encode(std::string_view text) const;

 private:
  std::string name_;
  std::size_t mark_size_ = 0;
};

/// Python source as UTF-8 without a byte-order mark, decoded as its `coding:` comment asks (PEP 263).
/// Stray bytes in a UTF-8 file are kept. Throws SourceError.
std::string decode(std::string bytes);

/// CRLF and lone CR become LF.
std::string with_unix_line_ends(std::string text);

}  // namespace torchleak
