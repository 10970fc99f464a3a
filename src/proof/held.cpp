#include "proof/held.hpp"

#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr std::size_t kMostLayers = 4;
constexpr std::string_view kPositions = "0123456789";

}  // namespace

Held Held::inside(std::string_view key) const {
  if (is_blurred || layers.size() == kMostLayers) return blurred();
  Held result = *this;
  result.layers.push_back(key);
  return result;
}

std::optional<Held> Held::entry(std::string_view key) const {
  if (!layers.empty() && !key.empty() && !layers.back().empty() && key != layers.back()) return std::nullopt;
  return any_entry();
}

Held Held::any_entry() const {
  Held result = *this;
  if (!layers.empty()) result.layers.pop_back();
  result.filled_depth = std::max(filled_depth - 1, 0);
  return result;
}

Held Held::reordered() const {
  Held result = *this;
  if (!layers.empty()) result.layers.back() = {};
  return result;
}

Held Held::blurred() const {
  Held result = *this;
  result.layers.clear();
  result.is_blurred = true;
  return result;
}

Held Held::computed() const {
  Held result = *this;
  result.layers.clear();
  result.is_same = false;
  result.filled_depth = 0;
  return result;
}

Held Held::by_name(bool is_so) const {
  Held result = *this;
  result.is_by_name = is_by_name || is_so;
  return result;
}

std::string_view key_of(Code index) {
  const bool is_position = index.is(Syntax::Number) && index->text.size() == 1;
  return is_position || (index.is(Syntax::String) && !contains(index->text, "\\")) ? index->text : "";
}

std::string_view key_in_tuple(Code item) {
  const std::size_t position = item.index();
  const bool may_shift = std::ranges::count(item.parent()->children, Syntax::Star, &Node::kind) > 0;
  return may_shift || position >= kPositions.size() ? "" : kPositions.substr(position, 1);
}

}  // namespace torchleak
