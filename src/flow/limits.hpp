#pragma once

#include <cstddef>

namespace torchleak::limits {

/// Past this many steps of a root, every call is replaced by its summary.
constexpr std::size_t kStepsPerRoot = 100'000;
/// The same for a function that is near no loader, backward or switch of mode. A library has thousands. One
/// that builds a network gets the steps for that too.
constexpr std::size_t kStepsPerHelper = 2'000;
/// Past this many, only the calls that may train or evaluate are followed in full.
constexpr std::size_t kStepsBeforeSaving = 20'000;
/// The same for a root that reaches no backward. A library's many demo scripts mostly load one model.
constexpr std::size_t kStepsBeforeSavingInInference = 5'000;
/// Building a network, one pass through it, or another call that only computes. A network's remaining
/// submodules are then taken for opaque layers, which costs precision about their insides only.
constexpr std::size_t kStepsPerNetwork = 5'000;
constexpr std::size_t kStepsPerLateNetwork = 1'000;
/// A call that has nothing to do with PyTorch, such as a logger or a config parser.
constexpr std::size_t kStepsOfPlainCode = 400;
/// Past this many a root is given up, and listed as skipped.
constexpr std::size_t kStepsBeforeGivingUp = 1'000'000;
/// The parts of one object that `deepcopy` copies.
constexpr std::size_t kCopiedValues = 30'000;
constexpr std::size_t kValuesPerFile = 2'000'000;

/// A loop or a container with no more than this many items is too short to leak.
constexpr long kFewItems = 16;
/// The same for a loop whose every pass holds a whole graph.
constexpr long kFewPasses = 4;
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
