#include "flow/heap.hpp"

#include <algorithm>
#include <utility>

#include "source/hash.hpp"

namespace torchleak {
namespace {

/// Up to this many cells are found faster by walking their list.
constexpr std::uint8_t kFewCells = 10;

/// The lowest bits are the slot.
std::uint32_t hash_of(std::string_view key, Slot slot) {
  return static_cast<std::uint32_t>(TextHash()(key) << 2U) | static_cast<std::uint32_t>(slot);
}

bool has_key(const Cell& cell, std::string_view key, std::uint32_t hash) {
  return cell.hash == hash && cell.key == key;
}

}  // namespace

Value& Heap::make(Kind kind, const Place& place) {
  auto* value = new (arena_.allocate(sizeof(Value), alignof(Value)))
      Value{.id = static_cast<std::uint32_t>(values_.size()), .kind = kind, .place = place};
  values_.push_back(value);
  return *value;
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

Cell* Heap::find_hashed(const Value& owner, std::string_view key, std::uint32_t hash) const {
  Cell* cell = owner.cells;
  if (cell != nullptr && cell->rank >= kFewCells) {
    const auto found = indexed_.find(std::pair(owner.id, hash));
    if (found == indexed_.end()) return nullptr;
    if (found->second->key == key) return found->second;
  }
  while (cell != nullptr && !has_key(*cell, key, hash)) cell = cell->next;
  return cell;
}

Cell* Heap::find(const Value& owner, std::string_view key, Slot slot) const {
  return owner.cells == nullptr ? nullptr : find_hashed(owner, key, hash_of(key, slot));
}

void Heap::index(Cell& cell) { indexed_.try_emplace({cell.owner->id, cell.hash}, &cell); }

Cell& Heap::cell(Value& owner, std::string_view key, Slot slot) {
  const std::uint32_t hash = hash_of(key, slot);
  if (Cell* known = find_hashed(owner, key, hash)) return *known;
  const auto rank =
      static_cast<std::uint8_t>(owner.cells == nullptr ? 0 : std::min(owner.cells->rank + 1, 255));
  owner.cells = std::pmr::polymorphic_allocator<>(&arena_).new_object<Cell>(
      Cell{&owner, key, slot, rank, hash, nullptr, owner.cells});
  if (rank > kFewCells) index(*owner.cells);
  for (Cell* one = owner.cells; rank == kFewCells && one != nullptr; one = one->next) index(*one);
  return *owner.cells;
}

void Heap::write(Cell& cell, Value* value) {
  journal_.push_back({&cell, cell.value});
  cell.value = value;
}

Changes Heap::changes_since(std::size_t checkpoint) {
  ++stamp_;
  Changes changes;
  changes.reserve(journal_.size() - checkpoint);
  for (const Change& entry : std::span(journal_).subspan(checkpoint)) {
    if (entry.cell->stamp != stamp_) changes.push_back({entry.cell, entry.cell->value});
    entry.cell->stamp = stamp_;
  }
  return changes;
}

std::uint32_t Heap::stamp_each(const Changes& changes) {
  const std::uint32_t first = stamp_ + 1;
  for (const Change& change : changes) change.cell->stamp = ++stamp_;
  return first;
}

void Heap::undo(std::size_t checkpoint) {
  for (; journal_.size() > checkpoint; journal_.pop_back())
    journal_.back().cell->value = journal_.back().value;
}

}  // namespace torchleak
