#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "index/code.hpp"

namespace torchleak {

/// How some value holds the tensor that is being followed.
struct Held {
  /// The key under which each container around it has it, innermost first. An empty key may be any.
  std::vector<std::string_view> layers;
  /// The layers are not known: it may be the tensor, or hold it at any depth.
  bool is_blurred = false;
  /// It may be the very tensor, and not only something computed from it.
  bool is_same = true;
  /// Some step on the way here rests on a name alone.
  bool is_by_name = false;
  /// How many layers down lies the container that was filled in place, which others may hold too.
  int filled_depth = 0;
  /// The functions that it was passed into, each with the call that its result goes back to.
  std::vector<std::pair<Code, Code>> calls;

  auto operator<=>(const Held&) const = default;

  bool may_be_container() const { return is_blurred || !layers.empty(); }
  bool may_be_same_tensor() const { return is_same && layers.empty(); }

  Held inside(std::string_view key = {}) const;
  /// Nothing when that entry cannot have it.
  std::optional<Held> entry(std::string_view key) const;
  Held any_entry() const;
  /// The same entries, in another order or under other keys.
  Held reordered() const;
  Held blurred() const;
  Held computed() const;
  Held by_name(bool is_so = true) const;
};

/// The key that a literal index stands for; empty for anything else.
std::string_view key_of(Code index);

/// The key of an item of a tuple; empty when a star before or after it may shift it.
std::string_view key_in_tuple(Code item);

}  // namespace torchleak
