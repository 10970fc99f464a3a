#pragma once

#include <map>
#include <optional>
#include <vector>

#include "facts/detaching.hpp"
#include "facts/excuse.hpp"
#include "facts/lineage.hpp"
#include "facts/site.hpp"

namespace torchleak {

enum class Answer : std::uint8_t { No, Unknown, Yes };

/// Something that each pass of a loop adds to, and that outlives the pass.
struct Retention {
  using Shape = Growth;
  Shape shape = Shape::Sum;
  const Loop* loop = nullptr;
  const Write* write = nullptr;
  /// What the second pass added.
  Values added;
  /// A later backward goes through what it holds.
  bool is_needed = false;
  /// The attached tensor among them, if it is proved that nothing needs its graph.
  const Value* needless_graph = nullptr;
  /// Otherwise, why not.
  Excuse excuse;
  /// What is inferred about it, and not seen.
  std::vector<std::string> assumptions;
  /// The graph's backward has run, so its activations are freed and only its nodes remain.
  bool is_spent = false;
  /// A later step's backward runs into the graph that this step's has freed.
  bool is_differentiated_again = false;
  /// Where to report it: in the function that made the value, which may call a helper to store it.
  Place place;
  /// Worked out only where there is a needless graph.
  Detachment detachment;
};

/// A forward pass, over all the times that it ran under one call stack.
struct Pass {
  const Forward* forward = nullptr;
  /// All of them, the first included.
  std::vector<const Forward*> repetitions;
  bool builds_graph = false;
  const Backward* backward = nullptr;
  /// Its detached result is a target in the same step's loss.
  bool makes_target = false;
  bool affects_training = false;
  bool is_handed_on = false;
  bool is_shown = false;
  bool is_read = false;
  bool is_scored = false;
};

struct Mode {
  Answer is_training = Answer::Unknown;
  /// The call that set it; null when the module is as it was built.
  const Event* set_by = nullptr;
  /// Set in the entry at hand, so that no caller can have changed it since.
  bool is_local = false;
};

/// Everything that rules may ask about one file's run.
class Facts {
 public:
  explicit Facts(const Trace& trace);

  const Index& index() const { return *trace_.index; }
  const std::deque<Loop>& loops() const { return trace_.loops; }
  const std::vector<Event>& events(Effect effect) const { return trace_.events(effect); }
  const std::deque<Backward>& backwards() const { return trace_.backwards; }
  const std::deque<Write>& writes() const { return trace_.writes; }
  const GraphState& of(const Value& value) const { return graphs_.of(value); }

  // passes.cpp
  const std::vector<Pass>& passes() const { return passes_; }
  const Backward* backward_of(const Forward& forward) const;
  /// The call to point at: the forward itself, or its caller when the forward is shared with training.
  Place place_to_report(const Pass& pass) const;
  /// A function that holds the loop is where the mode has to be chosen, even if training uses it too.
  bool is_in_own_batch_loop(const Place& place) const;
  bool is_shared_with_training(const Place& place) const { return training_calls_.contains(place.node); }
  /// Whether an unseen caller could be holding `no_grad` around this place.
  Excuse caller_may_disable_grad(const Place& place) const;
  /// What had to be inferred from use to take a call for a forward pass; empty when it was seen.
  std::string assumption_about(const Forward& forward) const;
  const Forward* forward_behind(const Value& value, const Loop& loop) const;
  /// A network that is run after the loop, on this value together with others.
  Excuse feeds_later_network(const Value& value, const Loop& loop) const;
  bool depends_on(const Value& value, const Forward& forward) const;
  /// Where a value is. A network's result is where its input was.
  Device device_of(const Value& value) const;
  /// Whether the code calls it, as it does a transform and not a sample.
  bool is_called(const Value& value) const;
  /// For a network of unknown class: one of the project's that it could be, and that needs autograd to run.
  Excuse may_need_autograd(const Forward& forward) const;
  bool comes_from_network(const Value& value) const;
  /// Whether a network's input is noise or another network's output, and so no sample of a data set.
  bool is_generated(const Value& input) const;

  // loops.cpp
  /// Whether each pass feeds a network a new piece of a data set.
  bool reads_batches(const Loop& loop) const;
  /// Whether a network in it is given something that it produced a pass earlier.
  bool is_recurrent(const Loop& loop) const;
  static bool runs_over_loader(const Loop& loop);
  /// A network's own loop runs over layers, time or tokens, unless it is handed the batches or cuts them
  /// itself.
  static bool is_networks_own(const Loop& loop);
  /// Whether it counts through one dimension of a tensor, one by one.
  static bool counts_rows(const Loop& loop);
  /// A call in it that we did not run, and that may train.
  const Escape* unread_training(const Loop& loop) const;
  /// Whether some module is called in it, at any depth.
  bool runs_network(const Loop& loop) const;
  /// Whether each pass runs a backward, in the loop itself or in one inside it.
  bool trains(const Loop& loop) const;
  /// The innermost loop around a place that reads batches or trains.
  const Loop* step_loop_around(const Place& place) const;
  /// Whether a value is different on each pass because of what the loop runs over or counts.
  bool varies_with(const Value& value, const Loop& loop) const;
  /// The assumptions that a place makes beyond those of the loop.
  static std::vector<const Guard*> conditions_within(const Place& place, const Loop& loop);
  /// Whether a condition comes true every so many steps, as `step % n == 0` does.
  static bool is_periodic(const Value& condition);

  // retention.cpp
  const std::vector<Retention>& retentions() const { return retentions_; }
  /// The stores that were passed over because their holder stays small.
  const std::vector<std::pair<Place, Excuse>>& bounded_stores() const { return bounded_stores_; }
  /// Whether some code in the project, run by us or not, may empty or replace the holder.
  Excuse may_be_emptied(const Retention& retention) const;

  // hooks.cpp
  Excuse may_be_removed(const Event& hook) const;

  // datasets.cpp
  /// Whether a value is an entry, picked by the loop's index, of a container that outlives the loop.
  bool is_stored_record(const Value& value, const Loop& loop) const;
  /// Whether a value is one entry, picked by a variable key, of a collection on the running method's object.
  bool is_entry_of_own_cache(const Value& value, const Place& place) const;
  /// Whether the loader that a driver loop stands for uses worker processes.
  Answer has_workers(const Loop& driver) const;

  // modes.cpp
  Mode mode_of(const Value& module, const Place& place) const;
  bool is_in_eval_mode(const Forward& forward) const {
    return mode_of(*forward.module, forward.place).is_training == Answer::No;
  }
  /// Whether something in the project makes tensors start on another device.
  Excuse default_device_may_change(const Place& place) const;

  // escapes.cpp
  /// The first code that we did not run, between two times, which may do `act` to `object` or to a related
  /// one.
  const Escape* escape_of(const Value& object, Act act, Time from, const Place& until) const;
  /// Such code that may empty the container during a loop, having got it or the object that directly holds
  /// it.
  const Escape* handing_out(const Write& store, const Loop& loop) const;

  /// Whether such code may run a backward between two times, on anything.
  bool may_differentiate(Time from, Time to) const;

  // gradients.cpp
  /// Whether an optimizer updates some weight of `owner`, which is a module, a weight or an optimizer.
  Answer updates(const Value& optimizer, const Value& owner) const;
  Answer feeds(const Backward& backward, const Value& optimizer) const;
  /// Whether `zero_grad` on `target` leaves the optimizer no gradient at all.
  bool clears_all_of(const Value& target, const Value& optimizer) const;
  /// Whether the code reads or sets some `.grad` by hand between two times.
  bool touches_gradients(Time from, Time to) const;
  /// Whether anything in the loop, seen or not, may clear the optimizer's gradients.
  Excuse may_clear(const Loop& loop, const Value& optimizer) const;
  /// Whether a backward that can follow this one goes through a node of the same graph.
  Answer graph_is_needed_again(const Backward& backward) const;

  // expressions.cpp
  /// What an expression came to, each time that it ran.
  Values values_of(const Node& expression) const;
  /// Whether an expression gave a tensor on every path that was run, and never a number, a tuple or None.
  Answer is_tensor(const Node& expression) const;
  Answer is_tensor(const Value& value) const;

  /// What is known about a value, in words: "large tensor on the GPU, graph live".
  std::string describe(const Value& value, const Place& place) const;

 private:
  std::span<const Forward* const> forwards_in(const Loop& loop) const;
  bool comes_from_first_pass(const Values& values, const Loop& loop) const;
  Graph least_graph_of_work(const Forward& forward) const;
  const Forward* forward_that_made(const Value& value) const;
  /// The same, for the results of its layers only.
  const Forward* forward_that_computed(const Value& value) const;
  const std::optional<std::vector<const Value*>>& owners_of(const Value& optimizer) const;
  Answer work_out_updates(const Value& optimizer, const Value& owner) const;
  void find_passes();
  void find_retentions();
  void drop_stored_totals();
  void follow_stored_graphs();
  Excuse work_out_may_clear(const Loop& loop, const Value& optimizer) const;
  Excuse may_clear_between_calls(const Entry& step) const;
  bool may_do(const Escape& escape, Act act, const Value& object) const;
  bool takes_one_input_apart(const Loop& loop) const;
  static bool is_new_input(const Value& value, const Loop& loop);
  std::optional<Retention> classify(const Carry& carry);
  const Write* filled_later(const Write& store, Time until) const;
  std::optional<Retention> as_chain(const Carry& carry) const;
  void judge_graph(Retention& retention, const Values& earlier) const;
  Excuse excuse_for_graph(Retention& retention, const Value& fresh, const Values& earlier) const;
  Excuse excuse_for_live_graph(Retention& retention, const Value& fresh, bool is_handed_on,
                               bool is_shown) const;
  bool is_only_returned(const Retention& sum) const;
  static Excuse bound_on(const Carry& carry);
  Excuse reset_elsewhere(const Write& write) const;
  Excuse reset_at_each_step(const Retention& retention) const;
  Excuse may_be_reset_unseen(const Retention& retention) const;

  const Trace& trace_;
  mutable Program program_{*trace_.index};
  Graphs graphs_;
  mutable Lineage lineage_{trace_, graphs_};
  std::vector<Pass> passes_;
  std::vector<const Forward*> forwards_;
  std::vector<Retention> retentions_;
  std::vector<std::pair<Place, Excuse>> bounded_stores_;
  std::vector<Event> gradient_reads_;
  /// The calls through which some forward that may be differentiated was reached.
  std::unordered_set<const Node*> training_calls_;
  mutable std::map<const Loop*, bool> reads_batches_;
  mutable std::map<const Loop*, bool> is_recurrent_;
  mutable std::map<const Value*, std::optional<std::vector<const Value*>>> owners_;
  mutable std::map<std::pair<const Value*, const Value*>, Answer> updates_;
  mutable std::map<std::pair<const Backward*, const Value*>, Answer> feeds_;
  mutable std::map<std::pair<const Loop*, const Value*>, Excuse> may_clear_;
  mutable std::map<std::pair<const Loop*, const Value*>, const Escape*> handed_out_;
  mutable std::unordered_map<const Node*, Values> values_by_node_;
  mutable std::size_t searches_ = 0;
};

}  // namespace torchleak
