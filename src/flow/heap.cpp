#include "flow/heap.hpp"

#include <algorithm>

namespace torchleak {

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

Cell* Heap::find(const Value& owner, std::string_view key, Slot slot) const {
  if (owner.cells == nullptr) return nullptr;
  const auto found = cells_.find({&owner, key, slot});
  return found == cells_.end() ? nullptr : const_cast<Cell*>(&found->second);
}

Cell& Heap::cell(Value& owner, std::string_view key, Slot slot) {
  const auto [entry, is_new] =
      cells_.try_emplace({&owner, key, slot}, Cell{&owner, key, slot, nullptr, owner.cells});
  if (is_new) owner.cells = &entry->second;
  return entry->second;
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
