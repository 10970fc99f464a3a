#include "lsp/difference.hpp"

#include <algorithm>

#include "source/text.hpp"

namespace torchleak::lsp {
namespace {

bool is_inside_character(std::string_view text, std::size_t offset) {
  return offset < text.size() && (static_cast<unsigned char>(text[offset]) & 0xC0U) == 0x80U;
}

/// `before` starts at `base`.
void add_edit(std::size_t base, std::string_view before, std::string_view after, std::vector<Edit>& edits) {
  if (before == after) return;
  const std::size_t shorter = std::min(before.size(), after.size());
  std::size_t head = 0;
  while (head < shorter && before[head] == after[head]) ++head;
  while (head > 0 && is_inside_character(before, head)) --head;
  std::size_t tail = 0;
  while (head + tail < shorter && before[before.size() - tail - 1] == after[after.size() - tail - 1]) ++tail;
  while (is_inside_character(before, before.size() - tail)) --tail;
  edits.push_back(
      {{static_cast<std::uint32_t>(base + head), static_cast<std::uint32_t>(base + before.size() - tail)},
       std::string(after.substr(head, after.size() - head - tail))});
}

}  // namespace

std::vector<Edit> difference(std::string_view before, std::string_view after) {
  std::vector<Edit> edits;
  const std::vector<std::string_view> old_lines = split(before, '\n');
  const std::vector<std::string_view> new_lines = split(after, '\n');
  if (old_lines.size() != new_lines.size()) {
    add_edit(0, before, after, edits);
    return edits;
  }
  for (std::size_t i = 0; i < old_lines.size(); ++i)
    add_edit(static_cast<std::size_t>(old_lines[i].data() - before.data()), old_lines[i], new_lines[i],
             edits);
  return edits;
}

}  // namespace torchleak::lsp
