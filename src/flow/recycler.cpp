#include "flow/recycler.hpp"

#include <utility>

namespace torchleak {

struct SpareBlocks::Keeper {
#ifdef TORCHLEAK_SANITIZED
  // The sanitizer has to see every block freed.
  static constexpr std::size_t kRoom = 0;
#else
  static constexpr std::size_t kRoom = 8192;
#endif

  Keeper() {
    for (Pile& pile : piles_) pile.room = kRoom;
  }
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() {
    for (Pile& pile : piles_) {
      while (pile.top != nullptr) ::operator delete(std::exchange(pile.top, pile.top->next));
      pile.room = 0;
    }
  }
};

void* SpareBlocks::make(std::size_t bytes) {
  thread_local const Keeper keeper;
  return ::operator new((bytes + kGrain - 1) / kGrain * kGrain);
}

}  // namespace torchleak
