#include "flow/heap.hpp"

#include <algorithm>
#include <utility>

namespace torchleak {
namespace {

std::size_t hash_of(const Value& owner, std::string_view key) {
  const std::uint64_t mixed = ((std::uint64_t{owner.id} << 32U) | word_of(key)) * 0x9E3779B97F4A7C15U;
  return mixed ^ (mixed >> 32U);
}

}  // namespace

Value& Heap::make(Kind kind, const Place& place) {
  Value& value = values_.emplace_back();
  value.id = static_cast<std::uint32_t>(values_.size() - 1);
  value.kind = kind;
  value.place = place;
  return value;
}

std::span<Value* const> Heap::store(std::span<Value* const> values) {
  if (values.empty()) return {};
  Value** stored = std::pmr::polymorphic_allocator<>(&arena_).allocate_object<Value*>(values.size());
  std::ranges::copy(values, stored);
  return {stored, values.size()};
}

std::string_view Heap::store(std::string_view text) {
  char* stored = std::pmr::polymorphic_allocator<>(&arena_).allocate_object<char>(text.size() + 1);
  std::ranges::copy(text, stored);
  return {stored, text.size()};
}

void Heap::add_holder(Value& part, const Value& whole) {
  Value& held = part.identity();
  if (held.holders != nullptr && held.holders->value == &whole) return;
  held.holders = std::pmr::polymorphic_allocator<>(&arena_).new_object<Holder>(Holder{&whole, held.holders});
}

std::size_t Heap::probe(std::size_t hash, const Value& owner, std::string_view key, Slot slot) const {
  const std::size_t mask = buckets_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const auto& [other, cell] = buckets_[at];
    if (cell == nullptr || (other == hash && cell->owner == &owner && cell->slot == slot && cell->key == key))
      return at;
  }
}

Cell* Heap::find(const Value& owner, std::string_view key, Slot slot) const {
  // Most values have no cell, or one.
  Cell* first = owner.cells;
  if (first == nullptr || (first->slot == slot && first->key == key)) return first;
  return first->next == nullptr ? nullptr : buckets_[probe(hash_of(owner, key), owner, key, slot)].cell;
}

Cell& Heap::cell(Value& owner, std::string_view key, Slot slot) {
  if (Cell* known = find(owner, key, slot)) return *known;
  owner.cells = std::pmr::polymorphic_allocator<>(&arena_).new_object<Cell>(
      Cell{&owner, key, slot, nullptr, owner.cells});
  const auto index = [&](std::size_t hash, Cell& cell) {
    buckets_[probe(hash, *cell.owner, cell.key, cell.slot)] = {hash, &cell};
  };
  // An owner's newest cell is found without the table.
  Cell* previous = owner.cells->next;
  if (previous == nullptr) return *owner.cells;
  if (++cell_count_ * 2 > buckets_.size()) {
    for (const Bucket& old : std::exchange(buckets_, std::vector<Bucket>(buckets_.size() * 4))) {
      if (old.cell != nullptr) index(old.hash, *old.cell);
    }
  }
  index(hash_of(owner, previous->key), *previous);
  return *owner.cells;
}

void Heap::write(Cell& cell, Value* value) {
  journal_.push_back({&cell, cell.value});
  cell.value = value;
}

Changes Heap::changes_since(std::size_t checkpoint) {
  ++stamp_;
  Changes changes;
  for (const Change& entry : std::span(journal_).subspan(checkpoint)) {
    if (entry.cell->stamp != stamp_) changes.push_back({entry.cell, entry.cell->value});
    entry.cell->stamp = stamp_;
  }
  return changes;
}

void Heap::undo(std::size_t checkpoint) {
  for (; journal_.size() > checkpoint; journal_.pop_back())
    journal_.back().cell->value = journal_.back().value;
}

}  // namespace torchleak
