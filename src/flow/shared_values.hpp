#pragma once

#include <array>
#include <utility>
#include <vector>

#include "flow/value.hpp"
#include "source/hash.hpp"

namespace torchleak {

/// The value that was made from three others. Open addressing, since every branch looks here.
class SharedValues {
 public:
  /// Null until the caller sets it. The reference lasts until the next call.
  Value*& of(const Value& a, const Value& b, const Value& c) {
    if (count_ * 2 >= slots_.size()) {
      for (const Entry& old : std::exchange(slots_, std::vector<Entry>(slots_.size() * 4))) {
        if (old.value != nullptr) slot(old.key) = old;
      }
    }
    const Key key{a.id, b.id, c.id};
    Entry& entry = slot(key);
    if (entry.value == nullptr) ++count_;
    entry.key = key;
    return entry.value;
  }

 private:
  using Key = std::array<std::uint32_t, 3>;
  struct Entry {
    Key key{};
    Value* value = nullptr;
  };

  Entry& slot(const Key& key) {
    std::size_t at = ((((key[0] * kMixer) ^ key[1]) * kMixer ^ key[2]) * kMixer) >> 32U;
    const auto holds_another = [&](const Entry& entry) {
      return entry.value != nullptr &&
             (entry.key[0] != key[0] || entry.key[1] != key[1] || entry.key[2] != key[2]);
    };
    while (holds_another(slots_[at & (slots_.size() - 1)])) ++at;
    return slots_[at & (slots_.size() - 1)];
  }

  std::vector<Entry> slots_ = std::vector<Entry>(256);
  std::size_t count_ = 0;
};

}  // namespace torchleak
