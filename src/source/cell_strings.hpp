#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace torchleak {

/// Where a cell's source stands in the notebook's JSON.
struct CellStrings {
  /// The insides of its strings, between the quotes.
  std::vector<std::string_view> pieces;
  bool is_list = false;
};

/// One entry for each cell of any type. `bytes` must be valid JSON.
std::vector<CellStrings> find_cell_strings(std::string_view bytes);

}  // namespace torchleak
