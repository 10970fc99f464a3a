#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>

namespace torchleak {

constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15U;

/// For names, which are short and looked up at every step: `std::hash` costs several times as much.
struct TextHash {
  using is_transparent = void;

  std::size_t operator()(std::string_view key) const {
    std::uint64_t hash = key.size();
    const auto mix = [&]<typename Chunk>(std::size_t at, Chunk chunk) {
      std::memcpy(&chunk, key.data() + at, sizeof chunk);
      hash = (std::rotl(hash, 23) ^ chunk) * kMixer;
    };
    if (key.size() >= 8) {
      for (std::size_t at = 0; at + 8 < key.size(); at += 8) mix(at, std::uint64_t{});
      mix(key.size() - 8, std::uint64_t{});
    } else if (key.size() >= 4) {
      mix(0, std::uint32_t{});
      mix(key.size() - 4, std::uint32_t{});
    } else {
      for (std::size_t at = 0; at < key.size(); ++at) mix(at, std::uint8_t{});
    }
    return hash ^ (hash >> 32U);
  }
};

/// Can be searched with a view.
template <typename T>
using ByText = std::unordered_map<std::string, T, TextHash, std::equal_to<>>;

}  // namespace torchleak
