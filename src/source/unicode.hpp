#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace torchleak {

/// A byte that is not UTF-8 counts as one code point.
std::size_t count_code_points(std::string_view text);

/// A byte that is not UTF-8 becomes U+FFFD.
std::u16string to_utf16(std::string_view text);

/// Text that is safe to write to a terminal: controls, direction marks and stray bytes become visible.
std::string printable(std::string_view text);

/// Terminal cells that printable text takes up.
std::size_t display_width(std::string_view text);

}  // namespace torchleak
