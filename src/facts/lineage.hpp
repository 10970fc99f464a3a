#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>

#include "facts/graphs.hpp"

namespace torchleak {

/// How what one pass of a loop leaves is made from what the last one left.
enum class Growth : std::uint8_t { Sum, Collection, State };

/// Finds how the values of a loop's second pass were made from those of its first, through the graph.
class Lineage {
 public:
  Lineage(const Trace& trace, const Graphs& graphs) : trace_(trace), graphs_(graphs) {}

  /// `earlier` are attached values of the first pass. With `on_every_path`, state that is sometimes reset
  /// does not count.
  std::optional<Growth> of(const Values& later, const Values& earlier, const Loop& loop, bool on_every_path);

 private:
  /// What is known about one list of earlier values. Many writes of a cell ask about the same one.
  struct Search {
    const Values* earlier = nullptr;
    std::uint32_t oldest = 0;
    bool on_every_path = false;
    absl::flat_hash_map<std::pair<const Value*, std::optional<Growth>>, std::optional<Growth>> results;
  };

  void enter(const Loop& loop);
  std::optional<Growth> reach(Search& search, const Value& value, std::optional<Growth> shape);

  const Trace& trace_;
  const Graphs& graphs_;
  const Loop* loop_ = nullptr;
  std::map<std::pair<Values, bool>, Search> searches_;
  /// For each value of the second pass, from `first_id_` on: the newest value before that pass in its graph.
  std::vector<std::uint32_t> newest_source_;
  std::uint32_t first_id_ = 0;
};

}  // namespace torchleak
