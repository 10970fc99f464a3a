#pragma once

#include <string>

#include "flow/trace.hpp"

namespace torchleak {

/// A stretch of a file that a finding points at.
struct Site {
  const File* file = nullptr;
  Span span;

  auto operator<=>(const Site&) const = default;
};

Site expression_at(const Place& place);
/// The simple statement around the place; in the header of a compound one, the expression.
Site statement_at(const Place& place);
/// A loop's header. For a framework's loop, the header of the function that it calls at `inside`.
Site header_of(const Loop& loop, const Place& inside);

/// Source text for a message: on one line, and cut short.
std::string spelling(const File& file, const Node& node);
/// "line 7", or in a notebook "cell 2, line 7".
std::string line_in_words(const File& file, std::uint32_t offset);
/// What a call or assignment acts on: `a.b` in `a.b.c()`, `a.b += x` and `a.b[k] = x`.
std::string subject_at(const Place& place);

/// The innermost loop around a place, through calls.
const Loop* loop_around(const Place& place);
/// The innermost loop that a framework runs around a place.
const Loop* driver_around(const Place& place);
/// Whether the code at `place` runs inside the call or pass `context`.
bool runs_within(const Place& place, const Context* context);
/// The place and the calls that led to it, innermost first, as far as they are in the user's source.
std::vector<Place> call_stack(const Place& place);
/// The deepest point on the call stack of `place` whose function is also running at `other`.
Place in_common_frame(const Place& place, const Place& other);

}  // namespace torchleak
