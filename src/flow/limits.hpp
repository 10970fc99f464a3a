#pragma once

#include <cstddef>

namespace torchleak::limits {

/// Building a network, or one forward pass through it, gets this many steps. Its remaining submodules are
/// then taken for opaque layers, which costs precision about their insides only.
constexpr std::size_t kStepsPerNetwork = 5'000;
/// Past this many steps of an entry, each network gets a fifth of that.
constexpr std::size_t kStepsBeforeSkimming = 30'000;
/// Past this many no call is followed.
constexpr std::size_t kStepsBeforeSkipping = 100'000;
/// Past this many, calls into other files are not followed. A file of tests may start the whole application
/// in each function, so once a file has had this many its further entries get a small share.
constexpr std::size_t kStepsPerFile = 50'000;
constexpr std::size_t kStepsForLateEntry = 1'500;
/// A call into a file that has nothing to do with PyTorch, such as a logger or a config parser.
constexpr std::size_t kStepsOutsideTorch = 400;
/// Past this many it is given up, and listed as skipped.
constexpr std::size_t kStepsPerEntry = 1'000'000;
constexpr std::size_t kValuesPerFile = 2'000'000;

/// Each `return`, `break` or `continue` is joined with all the others. Further ones count as unread code.
constexpr std::size_t kExits = 64;
constexpr std::size_t kCallDepth = 24;
/// A call on a value with more alternatives than this is not followed.
constexpr std::size_t kAlternatives = 6;
/// The nearest ones of a class are searched, and the others count as a library's.
constexpr std::size_t kAncestors = 64;
/// An imported name that its module binds more often than this is unknown.
constexpr std::size_t kBindings = 16;
/// The most copies of one body that unrolling nested loops may make.
constexpr std::size_t kUnrolledCopies = 16;
/// How far back a container's history is read.
constexpr std::size_t kContainerStates = 64;
/// How many of an object's attributes and keys are looked through, the newest first.
constexpr std::size_t kCellsSearched = 1024;
constexpr std::size_t kReachableValues = 128;

}  // namespace torchleak::limits
