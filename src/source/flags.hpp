#pragma once

#include <cstdint>
#include <initializer_list>

namespace torchleak {

/// A set of the values of an enum that has at most 64.
template <typename Flag>
class Flags {
 public:
  constexpr Flags() = default;
  constexpr Flags(std::initializer_list<Flag> flags) {
    for (const Flag flag : flags) add(flag);
  }

  constexpr bool has(Flag flag) const { return (bits_ & bit(flag)) != 0; }
  constexpr bool has_any(Flags flags) const { return (bits_ & flags.bits_) != 0; }
  constexpr void add(Flag flag) { bits_ |= bit(flag); }
  constexpr void add(Flags flags) { bits_ |= flags.bits_; }
  constexpr void remove(Flag flag) { bits_ &= ~bit(flag); }
  constexpr bool operator==(const Flags&) const = default;

 private:
  static constexpr std::uint64_t bit(Flag flag) { return std::uint64_t{1} << static_cast<unsigned>(flag); }
  std::uint64_t bits_ = 0;
};

}  // namespace torchleak
