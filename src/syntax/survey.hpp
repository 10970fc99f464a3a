#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "source/text.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

/// What the words of a piece of code suggest that it does.
namespace sign {
using Set = std::uint32_t;
constexpr Set kBackward = 1U << 0U;
/// A loader or a figure.
constexpr Set kEffect = 1U << 1U;
constexpr Set kHook = 1U << 2U;
constexpr Set kCleanup = 1U << 3U;
constexpr Set kMakesNetwork = 1U << 4U;
/// Treats something as a network, by its annotation or its methods.
constexpr Set kUsesNetwork = 1U << 5U;
/// Calls a variable or an attribute that is no function, which may be a forward pass.
constexpr Set kCallsVariable = 1U << 6U;
/// The result of such a call is not seen to be returned, so that no caller can differentiate it.
constexpr Set kDropsResult = 1U << 7U;
/// The same two where the callee belongs to the function's own object, and where it is an argument.
constexpr Set kCallsOwn = 1U << 15U;
constexpr Set kDropsOwnResult = 1U << 16U;
constexpr Set kCallsArgument = 1U << 17U;
/// Takes numbers out of a tensor, or compares them.
constexpr Set kReads = 1U << 8U;
/// Adds to a container in a loop, or has `cycle` do so.
constexpr Set kCollects = 1U << 9U;
/// Changes its object, or a global.
constexpr Set kStores = 1U << 10U;
constexpr Set kChangesArgument = 1U << 11U;
/// Stores something that it also returns.
constexpr Set kKeepsResult = 1U << 12U;
/// Replaces an entry of a container with its copy on a device.
constexpr Set kMovesEntry = 1U << 13U;
constexpr Set kSwitchesMode = 1U << 14U;
}  // namespace sign

/// The signs of calling a variable.
constexpr sign::Set signs_of_forward(bool is_own, bool is_dropped) {
  const sign::Set called = sign::kCallsVariable | (is_own ? sign::kCallsOwn : 0);
  return is_dropped ? called | sign::kDropsResult | (is_own ? sign::kDropsOwnResult : 0) : called;
}

/// A use of a name that may lead to other code of the project.
struct Reference {
  /// `Global` is a dotted name that starts with one of the file's own. The others are attributes.
  enum class Via : std::uint8_t { Global, Self, Super, Other };

  /// The last name.
  Word word = 0;
  Span span;
  /// The variable or attribute that a method is called on, or that a line with a global assigns to; else 0.
  Word holder = 0;
  Via via = Via::Global;
  bool is_called : 1 = false;
  /// What the call gives is not seen to be returned.
  bool is_dropped : 1 = false;
  /// The call may be handed an attribute of the object, or one of the function's own arguments.
  bool is_given_state : 1 = false;
  bool is_given_argument : 1 = false;
};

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
  /// Its part of `Survey::references`. A class's are its bases.
  std::uint32_t first_reference = 0;
  std::uint32_t end_reference = 0;
};

/// One way in which a file or a class gets a name. An import counts for the file wherever it stands.
struct Binding {
  enum class Kind : std::uint8_t { Definition, Variable, Import, ImportFrom };
  static constexpr Word kStar = word_of("*");

  std::uint32_t owner = Unit::kNone;
  Word word = 0;
  Kind kind = Kind::Definition;
  /// A definition's unit.
  std::uint32_t unit = 0;
  /// What an import names: `from module import name`.
  Span module;
  Span name;
};

/// What can be told about a file from its words, at a small part of the cost of parsing it.
struct Survey {
  /// The top level, then the others in order.
  std::vector<Unit> units;
  std::vector<Reference> references;
  /// Sorted by owner and word.
  std::vector<Binding> bindings;
  /// The attributes that it assigns, sorted.
  std::vector<Word> attributes;
  /// Some line does not look like Python, so parsing may find an error.
  bool may_be_broken = false;

  /// False only when the code has no such name.
  bool may_have(Word word) const { return words[word % kFilterBits]; }
  bool may_have(std::string_view name) const { return may_have(word_of(name)); }
  /// The index of the innermost unit around an offset.
  std::uint32_t unit_at(std::uint32_t offset) const;
  std::span<const Reference> references_of(const Unit& unit) const {
    return std::span(references).subspan(unit.first_reference, unit.end_reference - unit.first_reference);
  }
  std::span<const Binding> bindings_of(Word word, std::uint32_t owner = Unit::kNone) const;

  static constexpr std::size_t kFilterBits = 32'768;
  std::bitset<kFilterBits> words;
};

Survey survey(const Outline& outline);

}  // namespace torchleak
