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
/// Whether a loop keeps, in this shape, a graph that nothing needs. A store whose graph is needed is
/// acquitted.
bool is_needless_graph(const Retention& retention, Growth shape, Reporter& out);

Severity severity_of_retained_graph(const Retention& retention);

/// The optimizer as a step spells it: `opt` in `opt.step()` and in `scaler.step(opt)`. Null for other forms.
const Node* stepped_optimizer(const Event& step);

/// The module as a forward spells it: `net` in `net(x)` and in `net.forward(x)`. Null for other forms.
const Node* called_module(const Forward& forward);

/// The statement of the loop around a place in its own function, or else the place's statement.
const Node& loop_or_statement(const Place& place);

/// Reads "`verb` `x.method()` instead, or `otherwise`" for a tensor, and "`for_each` each tensor in `x`
/// first" for what may be a tuple, a dict or a number.
struct Advice {
  std::string_view verb;
  std::string_view method;
  std::string_view otherwise;
  std::string_view for_each;
};

/// Help on the value that is stored at a place.
std::string advice_on_stored(const Facts& facts, const Place& place, const Advice& advice);

}  // namespace torchleak
