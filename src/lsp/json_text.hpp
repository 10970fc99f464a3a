#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace torchleak::lsp {

/// How deep the brackets of JSON text nest, found without building anything.
std::size_t nesting_of(std::string_view text);

/// JavaScript editors can hold half of a surrogate pair, which the JSON parser refuses. Each becomes U+FFFD,
/// which is as wide.
void replace_lone_surrogates(std::string& text);

std::string json_string(std::string_view text);

}  // namespace torchleak::lsp
