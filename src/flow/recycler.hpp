#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <new>
#include <vector>

namespace torchleak {

/// Keeps a thread's small freed blocks for its next use. Each step of the interpreter makes and drops a few
/// short lists, and `malloc` took a sixth of its time.
class SpareBlocks {
 public:
  static void* take(std::size_t bytes) {
    if (bytes > kLargest) return ::operator new(bytes);
    Pile& pile = piles_[(bytes - 1) / kGrain];
    if (pile.top == nullptr) return make(bytes);
    ++pile.room;
    Block* block = pile.top;
    pile.top = block->next;
    return block;
  }

  static void give(void* block, std::size_t bytes) {
    Pile* pile = bytes <= kLargest ? &piles_[(bytes - 1) / kGrain] : nullptr;
    if (pile == nullptr || pile->room == 0) return ::operator delete(block);
    --pile->room;
    pile->top = new (block) Block{pile->top};
  }

 private:
  static constexpr std::size_t kGrain = 32;
  static constexpr std::size_t kLargest = 256;
  struct Block {
    Block* next;
  };
  struct Pile {
    Block* top;
    std::size_t room;
  };
  /// Opens a thread's piles, and empties them when it ends.
  struct Keeper;

  static void* make(std::size_t bytes);

  static inline thread_local constinit std::array<Pile, kLargest / kGrain> piles_{};
};

template <typename T>
struct Recycler {
  using value_type = T;

  Recycler() = default;
  template <typename Other>
  Recycler(const Recycler<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(SpareBlocks::take(count * kSize)); }
  void deallocate(T* block, std::size_t count) { SpareBlocks::give(block, count * kSize); }
  bool operator==(const Recycler&) const = default;

 private:
  static constexpr std::size_t kSize = sizeof(std::array<T, 1>);
};

/// A vector that is usually short, and short-lived.
template <typename T>
using ShortList = std::vector<T, Recycler<T>>;
template <typename Key, typename T>
using ShortMap = std::map<Key, T, std::less<>, Recycler<std::pair<const Key, T>>>;

}  // namespace torchleak
