#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "project/file.hpp"

namespace torchleak {

struct Context;
struct Entry;
struct Loop;
struct Value;

/// Orders everything that the interpreter sees in one file's run.
using Time = std::uint32_t;
constexpr Time kNever = std::numeric_limits<Time>::max();

/// One assumption of the path taken, linked to those made before it.
struct Guard {
  const Guard* outer = nullptr;
  const Value* condition = nullptr;
  bool holds = true;
  /// Set on a path that returns, breaks or raises: nothing before this time can come after it.
  mutable Time rejoins = 0;
};

/// What the running code is a part of.
struct Roles {
  bool forward : 1 = false;
  bool hook : 1 = false;
  bool constructor : 1 = false;
  bool item_access : 1 = false;
  bool collation : 1 = false;
  bool backward : 1 = false;
  /// Inside a method that was picked by its name alone.
  bool guessed : 1 = false;
  /// Under `inference_mode`, and under `enable_grad`.
  bool inference : 1 = false;
  bool asks_for_grad : 1 = false;
};

/// When, where and on which path something happened.
struct Place {
  Time time = 0;
  Roles roles;
  const Context* context = nullptr;
  const Guard* guard = nullptr;
  const Node* node = nullptr;
  const Node* statement = nullptr;

  const File& file() const;
  /// The same for every repetition of this node under this call stack.
  std::uint64_t path() const;
};

/// One level of the stack of calls and loop passes.
struct Context {
  /// The call or the loop. Its context is the next level out, null for an entry.
  Place site;
  const Entry* entry = nullptr;
  const File* file = nullptr;
  /// Null at the top level of a file and in a framework's own loop.
  const Function* function = nullptr;
  const Value* self = nullptr;
  /// The call that this level belongs to: itself, unless it is a loop pass.
  const Context* frame = nullptr;
  const Loop* loop = nullptr;
  std::uint64_t path = 0;

  const Context* outer() const { return site.context; }
};

inline const File& Place::file() const { return *context->file; }

inline std::uint64_t Place::path() const {
  return (context->path ^ reinterpret_cast<std::uintptr_t>(node)) * 0x9E3779B97F4A7C15U;
}

/// Whether a value is true on a path; nothing when it may be either.
std::optional<bool> truth(const Value& value, const Guard* guard);

/// Whether the path is the `else` of `isinstance(value, nn.Module)`.
bool is_tested_to_be_no_module(const Value& value, const Guard* guard);

/// Whether one run of the program can pass through `earlier` and then `later`.
bool can_follow(const Place& earlier, const Place& later);

/// Whether every path on which `known` holds also satisfies `required`.
bool implies(const Guard* known, const Guard* required);

}  // namespace torchleak
