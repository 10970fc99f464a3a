#pragma once

#include <absl/functional/function_ref.h>

#include "index/code.hpp"

namespace torchleak {

/// Asked of simple statements, and of the targets of `for` and `with`.
using StatementTest = absl::FunctionRef<bool(Code)>;

/// Whether every path that comes out of the end of `statement` has passed the test.
bool always_does(Code statement, StatementTest test);

/// The nearest statement of the same function that has passed the test whenever `code` runs, if any.
Code certainly_before(Code code, StatementTest test);

/// The nearest statement that will pass the test once `code` has run, unless something raises.
Code certainly_after(Code code, StatementTest test);

/// The definitions of a name's variable whose value this read may see. Never too few.
Codes reaching_definitions(Code read);

}  // namespace torchleak
