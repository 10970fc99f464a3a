#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace torchleak {

struct CodeCell {
  /// Counts all of the notebook's cells from 1, Markdown included.
  std::uint32_t number = 0;
  std::string code;
};

/// The cells of a Jupyter notebook that hold Python. Throws SourceError.
std::vector<CodeCell> python_cells(std::string_view bytes);

}  // namespace torchleak
