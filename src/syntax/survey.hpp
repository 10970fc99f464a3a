#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>
#include <vector>

#include "syntax/prepass.hpp"

namespace torchleak {

/// The hash of a name.
using Word = std::uint32_t;

constexpr Word word_of(std::string_view name) {
  Word hash = 2166136261U;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return hash;
}

/// What the words of a piece of code suggest that it does.
namespace sign {
using Set = std::uint16_t;
/// A backward, a hook, a loader or a figure, which rules follow whatever else the code does.
constexpr Set kEffect = 1U << 0U;
constexpr Set kCleanup = 1U << 1U;
/// Makes a network, or uses something as one.
constexpr Set kNetwork = 1U << 2U;
constexpr Set kSwitchesMode = 1U << 3U;
/// Calls a variable or an attribute that is no function, which may be a forward pass.
constexpr Set kCallsVariable = 1U << 4U;
/// Takes numbers out of a tensor.
constexpr Set kReads = 1U << 6U;
/// Calls a variable, and in the same function reads numbers.
constexpr Set kInfers = 1U << 5U;
/// Changes something that outlives the call.
constexpr Set kStores = 1U << 7U;
}  // namespace sign

/// A file's top level, one of its classes, or a function or method with all that is nested in it.
struct Unit {
  enum class Kind : std::uint8_t { TopLevel, Class, Function };
  static constexpr std::uint32_t kNone = ~0U;

  Kind kind = Kind::TopLevel;
  sign::Set signs = 0;
  std::string_view name;
  Span span;
  /// The index of the class that it is in.
  std::uint32_t owner = kNone;
  /// The names that it calls, sorted.
  std::vector<Word> calls;
  /// The last names of a class's bases.
  std::vector<std::string_view> bases;
};

/// What can be told about a file from its words, at a small part of the cost of parsing it.
struct Survey {
  /// The top level, then the others in order.
  std::vector<Unit> units;
  /// Every name in an import statement, sorted.
  std::vector<Word> imported;
  /// Some line does not look like Python, so parsing may find an error.
  bool may_be_broken = false;

  /// False only when the code has no such name.
  bool may_have(std::string_view name) const { return words.test(word_of(name) % words.size()); }
  /// The index of the innermost unit around an offset.
  std::size_t unit_at(std::uint32_t offset) const;

  static constexpr std::size_t kFilterBits = 16'384;
  std::bitset<kFilterBits> words;
};

Survey survey(const Outline& outline);

}  // namespace torchleak
