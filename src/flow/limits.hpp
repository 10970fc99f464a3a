#pragma once

#include <cstddef>

namespace torchleak::limits {

/// Past this many steps an entry follows only the calls that look like training code.
constexpr std::size_t kStepsBeforeSkimming = 30'000;
/// Past this many it follows none.
constexpr std::size_t kStepsBeforeSkipping = 150'000;
/// Past this many it is given up, and listed as skipped.
constexpr std::size_t kStepsPerEntry = 1'000'000;
constexpr std::size_t kValuesPerFile = 2'000'000;

constexpr std::size_t kCallDepth = 24;
/// A call on a value with more alternatives than this is not followed.
constexpr std::size_t kAlternatives = 6;
/// The most copies of one body that unrolling nested loops may make.
constexpr std::size_t kUnrolledCopies = 16;
constexpr std::size_t kReachableValues = 128;

}  // namespace torchleak::limits
