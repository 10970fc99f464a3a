#pragma once

#include <string>
#include <string_view>

namespace torchleak {

/// Throws SourceError for UTF-16, UTF-32 and binary data.
void require_text(std::string_view bytes);

/// Python source as UTF-8 without a byte-order mark, decoded as its `coding:` comment asks (PEP 263).
/// Stray bytes in a UTF-8 file are kept. Throws SourceError.
std::string decode(std::string_view bytes);

/// CRLF and lone CR become LF.
std::string with_unix_line_ends(std::string text);

}  // namespace torchleak
