#pragma once

#include "engine/rule.hpp"

namespace torchleak {

/// Adds the step "this loop repeats it".
void note_loop(Finding& finding, const Loop& loop, const Place& inside);

/// Acquits the calls that lead to a forward that is trained on.
void acquit_training_calls(const Facts& facts, Reporter& out);

/// Lets a finding at `place` move up the call stack.
void add_callers(Finding& finding, const Place& place);

/// Adds where the tensor came from, what holds it, which loop repeats it, and what that costs.
Finding& explain_retained_graph(Finding& finding, const Facts& facts, const Retention& retention);

/// Activations that pile up are an error; graph nodes alone, a warning.
Severity severity_of_retained_graph(const Retention& retention);

/// The optimizer as a step spells it: `opt` in `opt.step()` and in `scaler.step(opt)`. Null for other forms.
const Node* stepped_optimizer(const Event& step);

/// The module as a forward spells it: `net` in `net(x)` and in `net.forward(x)`. Null for other forms.
const Node* called_module(const Forward& forward);

/// The statement of the loop around a place in its own function, or else the place's statement.
const Node& loop_or_statement(const Place& place);

/// The expression that is stored at a place, or null when it cannot be picked out.
const Node* stored_expression(const Place& place);

/// `x.method()`, with brackets around `x` where it needs them; "it" in words when there is no expression.
std::string with_method(const Place& place, std::string_view method);

}  // namespace torchleak
