#pragma once

#include <set>
#include <unordered_set>
#include <vector>

#include "facts/walk_inputs.hpp"
#include "flow/trace.hpp"

namespace torchleak {

/// `Leaf` asks for gradients and has no history yet.
enum class Graph : std::uint8_t { None, Unknown, Leaf, Attached };

/// What autograd makes of one value.
struct GraphState {
  Graph graph = Graph::None;
  Size size = Size::Unknown;
  /// The latest operation in its history that involves weights.
  const Value* origin = nullptr;
  /// The first backward that frees it, and the last one of any kind that reaches it.
  const Backward* freed_by = nullptr;
  const Backward* last_backward = nullptr;
  /// The first backward whose loss was computed from it by tensor operations, detached or not.
  const Backward* target_of = nullptr;
  /// Some loss depends on it in any way at all.
  bool affects_training = false;
  /// Leaves through a result or unread code, so that a backward may follow.
  bool is_handed_on = false;
  /// Is given to a call that we cannot read.
  bool is_shown = false;
  /// Its numbers are read off without the graph.
  bool is_read = false;
  /// Is compared, ranked or put in a loss.
  bool is_scored = false;
  bool is_used_as_tensor = false;
  /// Is averaged along a dimension, so it is an array of floats and neither a count nor a metric.
  bool is_activation = false;
  /// Is attached because a backward would fail otherwise.
  bool is_inferred = false;
};

/// Solves the autograd state of every value in a trace.
class Graphs {
 public:
  explicit Graphs(const Trace& trace);

  const GraphState& of(const Value& value) const { return states_[value.id]; }
  bool is_attached(const Value& value) const { return of(value).graph == Graph::Attached; }
  bool is_module(const Value& value) const;
  /// Whether only the way in which it is used says so, with no backward to bear that out.
  bool is_taken_for_module(const Value& value) const {
    return taken_for_modules_.contains(&value.identity()) && !inferred_modules_.contains(&value.identity());
  }
  /// Whether a recorded call is a module's forward pass.
  bool is_forward(const Forward& forward) const;
  /// Whether the result of a call shows that the callee only computed with its arguments.
  bool is_computation(const Value& call) const;

 private:
  GraphState& state(const Value& value) { return states_[value.id]; }
  bool runs_module(const Value& call) const;
  bool is_trainable(const Value& owner, const Place& place) const;

  void solve();
  void solve_operation(const Value& value, GraphState& result);
  void solve_choice(const Value& value, GraphState& result);
  void solve_call(const Value& call, GraphState& result);
  void solve_part(const Value& part, GraphState& result);
  void infer_from(const Value& loss, Time since);
  void infer_roles();
  void mark_uses();

  const Trace& trace_;
  std::vector<GraphState> states_;
  std::unordered_set<const Value*> inferred_modules_;
  std::unordered_set<const Value*> taken_for_modules_;
  std::unordered_set<const Value*> differentiable_callees_;
  /// For each unknown module, the parts of its output that some backward went through.
  std::set<std::pair<const Value*, std::string_view>> attached_parts_;
  std::unordered_set<const Value*> given_to_criterion_;
};

/// A loop over the weights that tests each one, usually by its name, leaves some of them as they were.
bool picks_some_weights(const Event& change);
/// Whether a backward through `value` goes on into its inputs.
bool passes_gradients(const Value& value);

}  // namespace torchleak
