#pragma once

#include <deque>
#include <memory_resource>
#include <unordered_map>

#include "flow/value.hpp"

namespace torchleak {

struct Change {
  Cell* cell;
  Value* value;
};
using Changes = std::vector<Change>;

/// Owns the values and their cells. A journal of writes lets a branch be run and taken back.
class Heap {
 public:
  Value& make(Kind kind, const Place& place);
  std::span<Value* const> store(std::span<Value* const> values);
  std::string_view store(std::string_view text);
  void add_holder(Value& part, const Value& whole);

  const std::pmr::deque<Value>& values() const { return values_; }

  Cell* find(const Value& owner, std::string_view key, Slot slot) const;
  Cell& cell(Value& owner, std::string_view key, Slot slot);

  /// A write that `undo` can take back. Setting `cell.value` directly makes a value that was always there.
  void write(Cell& cell, Value* value);
  std::size_t checkpoint() const { return journal_.size(); }
  /// Each cell written since the checkpoint, once, with its present value.
  Changes changes_since(std::size_t checkpoint);
  void undo(std::size_t checkpoint);
  /// Makes the writes since the checkpoint permanent.
  void keep(std::size_t checkpoint) { journal_.resize(checkpoint); }

 private:
  static constexpr std::size_t kFirstBuckets = 1024;
  struct Bucket {
    std::size_t hash = 0;
    Cell* cell = nullptr;
  };

  /// Where the cell is, or where it would go.
  std::size_t probe(std::size_t hash, const Value& owner, std::string_view key, Slot slot) const;

  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::deque<Value> values_{&arena_};
  /// Open addressing: this look-up is the interpreter's hottest step. The size is a power of two.
  std::vector<Bucket> buckets_ = std::vector<Bucket>(kFirstBuckets);
  std::size_t cell_count_ = 0;
  /// Holds the value that each write replaced.
  Changes journal_;
  std::uint32_t stamp_ = 0;
};

}  // namespace torchleak
