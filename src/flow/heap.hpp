#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <memory_resource>
#include <unordered_map>

#include "flow/value.hpp"

namespace torchleak {

struct Change {
  Cell* cell;
  Value* value;
};
using Changes = absl::InlinedVector<Change, 4>;

/// Owns the values and their cells. A journal of writes lets a branch be run and taken back.
class Heap {
 public:
  Value& make(Kind kind, const Place& place);
  std::span<Value* const> store(std::span<Value* const> values);
  std::string_view store(std::string_view text);
  void add_holder(Value& part, const Value& whole);

  /// In order of id.
  const std::vector<const Value*>& values() const { return values_; }

  Cell* find(const Value& owner, std::string_view key, Slot slot) const;
  Cell& cell(Value& owner, std::string_view key, Slot slot);

  /// A write that `undo` can take back. Setting `cell.value` directly makes a value that was always there.
  void write(Cell& cell, Value* value);
  std::size_t checkpoint() const { return journal_.size(); }
  /// Each cell written since the checkpoint, once, with its present value.
  Changes changes_since(std::size_t checkpoint);
  /// Gives the cells consecutive stamps, above those of all other cells, and returns the first.
  std::uint32_t stamp_each(const Changes& changes);
  void undo(std::size_t checkpoint);
  /// Makes the writes since the checkpoint permanent.
  void keep(std::size_t checkpoint) { journal_.resize(checkpoint); }

 private:
  static constexpr std::size_t kFirstArenaBytes = 65'536;

  Cell* find_hashed(const Value& owner, std::string_view key, std::uint32_t hash) const;
  void index(Cell& cell);

  std::pmr::monotonic_buffer_resource arena_{kFirstArenaBytes};
  std::vector<const Value*> values_;
  /// The cells of the owners that have many, by the owner's id and the cell's hash. Cells that collide are
  /// left out.
  absl::flat_hash_map<std::pair<std::uint32_t, std::uint32_t>, Cell*> indexed_;
  /// Holds the value that each write replaced.
  Changes journal_;
  std::uint32_t stamp_ = 0;
};

}  // namespace torchleak
