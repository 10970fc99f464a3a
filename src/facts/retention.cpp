#include <algorithm>

#include "facts/facts.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

using Shape = Retention::Shape;

constexpr long kFewPasses = 4;
constexpr long kFewItems = 16;

/// `if len(xs) < n`, `if i < 5` and `if i == 0` let only so many items through.
bool limits_count(const Guard& guard) {
  const Value& test = *guard.condition;
  if (test.op != Op::Compare) return false;
  const Value& left = *test.inputs[0];
  const Value& right = *test.inputs[1];
  if (left.op == Op::Modulo || right.op == Op::String || right.is_none()) return false;
  if (test.text == "==")
    return guard.holds && left.kind == Kind::Plain && left.op != Op::String && left.op != Op::Key &&
           left.op != Op::Length;
  if (test.text.starts_with('<') != guard.holds) return right.op == Op::Length;
  const bool is_small = right.as_integer().value_or(kFewItems + 1) <= kFewItems && right.as_integer() != 0;
  return left.op == Op::Length || is_small || guard.holds;
}

bool is_made_from(const Value& later, const Values& earlier) {
  bool found = false;
  walk_inputs(later, [&](const Value& step) {
    found = found || std::ranges::find(earlier, &step) != earlier.end();
    return !found && step.link != Link::Cut && !earlier.empty() && step.id >= earlier[0]->id;
  });
  return found;
}

}  // namespace

void Facts::find_retentions() {
  // Indices of retentions.
  std::map<std::pair<std::uint64_t, std::string_view>, std::size_t> statements;
  std::map<const Loop*, std::set<std::size_t>> histories;
  std::set<std::size_t> no_histories;
  // Inner loops finish first, so a statement is put down to the innermost loop that explains it.
  for (const Carry& carry : trace_.carries) {
    std::optional<Retention> found = classify(carry);
    if (!found) continue;
    const auto [by_statement, is_new] =
        statements.try_emplace({found->write->place.path(), found->write->cell->key}, retentions_.size());
    std::size_t index = by_statement->second;
    const bool is_history = found->shape == Shape::State && found->needless_graph != nullptr;
    // The variables that one history passes through on its way round the loop.
    for (const std::size_t earlier : is_history ? histories[found->loop] : no_histories) {
      const Retention& other = retentions_[earlier];
      if (earlier < index && other.shape == Shape::State && other.loop == found->loop &&
          other.needless_graph != nullptr &&
          (other.write->cell == found->write->cell || is_made_from(*found->needless_graph, other.added))) {
        index = earlier;
        break;
      }
    }
    if (is_new && index != retentions_.size()) statements.erase(by_statement);
    if (is_history) histories[found->loop].insert(index);
    const auto same_cause = retentions_.begin() + static_cast<std::ptrdiff_t>(index);
    if (same_cause == retentions_.end()) {
      retentions_.push_back(std::move(*found));
    } else if (same_cause->needless_graph == nullptr
                   ? found->needless_graph != nullptr ||
                         (!same_cause->is_needed && !same_cause->loop->is_driver &&
                          !reads_batches(*same_cause->loop))
                   : found->shape == Shape::State && same_cause->loop == found->loop &&
                         // A copy that only some passes take is not what carries the state.
                         (found->write->cell == same_cause->write->cell ||
                          implies(same_cause->place.guard, found->place.guard))) {
      statements.erase({same_cause->write->place.path(), same_cause->write->cell->key});
      statements.try_emplace({found->write->place.path(), found->write->cell->key}, index);
      *same_cause = std::move(*found);
    }
  }
  drop_stored_totals();
}

/// Storing a running total adds nothing to the fault in the total.
void Facts::drop_stored_totals() {
  std::multimap<const Node*, const Retention*> sums;
  std::set<const Cell*> totals;
  for (const Retention& sum : retentions_) {
    if (sum.shape != Shape::Sum || sum.needless_graph == nullptr) continue;
    sums.emplace(sum.write->place.statement, &sum);
    totals.insert(sum.write->cell);
  }
  for (Retention& stored : retentions_) {
    if (stored.shape == Shape::State || stored.needless_graph == nullptr ||
        totals.size() == totals.count(stored.write->cell))
      continue;
    const auto is_cause = [&](const auto& sum) {
      return sum.second->needless_graph != nullptr && sum.second->write->cell != stored.write->cell;
    };
    bool follows_from_another = false;
    walk_inputs(*stored.needless_graph, [&](const Value& step) {
      if (step.op == Op::Add && step.place.statement != stored.write->place.statement) {
        const auto [first, last] = sums.equal_range(step.place.statement);
        follows_from_another = follows_from_another || std::any_of(first, last, is_cause);
      }
      return !follows_from_another && step.link == Link::Kept && step.op != Op::Layer;
    });
    if (follows_from_another) stored.needless_graph = nullptr;
  }
}

/// The interpreter takes the likely paths. A backward on any other path makes the graph needed too.
void Facts::follow_stored_graphs() {
  Detaching detaching(*this, trace_, program_);
  for (Retention& retention : retentions_) {
    if (retention.needless_graph == nullptr) continue;
    retention.detachment = detaching.at(retention.place);
    // Carried state is at fault even when each step's backward reaches it.
    if (!retention.detachment.is_graph_needed || retention.shape == Shape::State) continue;
    // A helper may differentiate its argument without reading it back from the holder.
    const Place& store = retention.write->place;
    if (store.node != retention.place.node && !detaching.at(store).is_graph_needed) continue;
    retention.is_needed = true;
    retention.needless_graph = nullptr;
  }
}

std::optional<Retention> Facts::classify(const Carry& carry) const {
  const Write& write = *carry.second;
  const Loop& loop = *carry.loop;
  const bool is_new_slot = write.how == Write::How::Keyed &&
                           write.place.statement->kind != Syntax::AugAssign &&
                           write.key != carry.first->key && varies_with(*write.key, loop);
  const bool adds_item = carry.keeps_contents && write.how != Write::How::Keyed;
  if (!adds_item && !is_new_slot) return as_chain(carry);
  if (is_bounded(carry) || (is_new_slot && !carry.keeps_contents && write.cell->key != kVersion))
    return std::nullopt;

  Retention retention{
      .shape = Shape::Collection, .loop = &loop, .write = &write, .added = write.data, .place = write.place};
  Values earlier = carry.first->data;
  if (write.how == Write::How::Assign) {
    if (write.value->place.time < loop.second_pass) return std::nullopt;
    std::erase_if(retention.added, [&](const Value* value) {
      return std::ranges::find(carry.after_first, value) != carry.after_first.end();
    });
  }
  judge_graph(retention, earlier);
  return retention;
}

/// A value that is computed from what the same cell held a pass earlier.
std::optional<Retention> Facts::as_chain(const Carry& carry) const {
  const Write& write = *carry.second;
  const Loop& loop = *carry.loop;
  const bool is_keyed = write.how == Write::How::Keyed;
  if (write.how == Write::How::Append || (is_keyed && write.data.size() != 1)) return std::nullopt;
  const auto happens_once = [](const Guard* guard) {
    return guard->condition->text == "==" && limits_count(*guard);
  };
  if (std::ranges::any_of(conditions_within(write.place, loop), happens_once)) return std::nullopt;
  Values before = is_keyed ? carry.first->data : carry.after_first;
  for (std::size_t i = 0, count = before.size(); i < count; ++i) {
    if (before[i]->kind == Kind::Choice)
      std::ranges::copy(alternatives(*before[i]), std::back_inserter(before));
  }
  std::erase_if(before, [&](const Value* value) {
    return !loop.in_first_pass(value->place.time) || !value->place.context;
  });

  // `cat` onto the same name collects whether or not there is a graph.
  const Value* joined = write.data.size() == 1 ? write.data[0] : nullptr;
  const auto was_there = [&](const Value* value) { return std::ranges::find(before, value) != before.end(); };
  const bool concatenates =
      joined != nullptr && joined->op == Op::Concatenate && std::ranges::any_of(joined->inputs, was_there) &&
      std::ranges::any_of(carry.after_second, [&](const Value* value) {
        return value == joined || (value->kind == Kind::Choice &&
                                   std::ranges::find(value->inputs, joined) != value->inputs.end());
      });
  Retention retention{
      .shape = Shape::Collection, .loop = &loop, .write = &write, .added = write.data, .place = write.place};
  if (concatenates) {
    retention.added.assign(joined->inputs.begin(), joined->inputs.end());
    std::erase_if(retention.added, was_there);
  }

  Values attached;
  std::ranges::copy_if(before, std::back_inserter(attached),
                       [&](const Value* value) { return graphs_.is_attached(*value); });
  const auto link_from = [&](const Values& later, bool on_every_path) {
    return lineage_.of(later, attached, loop, on_every_path);
  };
  const std::optional<Shape> shape = link_from(write.data, true);
  if (!shape || (!is_keyed && !link_from(carry.after_second, false)))
    return concatenates ? std::optional(retention) : std::nullopt;
  // A later statement of the pass may reset the state on some paths.
  const auto may_be_reset = [&](Value* value) {
    return std::ranges::any_of(alternatives(*value), [&](const Value* option) {
      return option->place.time > write.place.time && !graphs_.is_attached(*option);
    });
  };
  if (*shape == Shape::State && std::ranges::any_of(carry.after_second, may_be_reset)) return std::nullopt;
  // Under keys that we cannot tell apart, only a running total is recognisable.
  if (is_keyed && *shape != Shape::Sum && write.cell->key != kVersion && write.key->op != Op::Key)
    return std::nullopt;
  retention.shape = *shape;
  judge_graph(retention, before);
  return retention;
}

/// Looks at what the first pass stored, because only that has had its chance to be used by the second.
void Facts::judge_graph(Retention& retention, const Values& earlier) const {
  const Loop& loop = *retention.loop;
  const Write& write = *retention.write;
  const auto is_fresh = [&](const Value* value) {
    return graphs_.is_attached(*value) && of(*value).origin->place.time > loop.second_pass;
  };
  const auto fresh = std::ranges::find_if(retention.added, is_fresh);
  if (fresh == retention.added.end()) return;
  const Value& origin = *of(**fresh).origin;
  if (!write.place.roles.forward && retention.shape != Shape::State)
    retention.place = in_common_frame(write.place, origin.place);

  // One of the stored tensors decides; a record of logits and loss is spent when the loss is.
  const Backward* freed_by = of(origin).freed_by;
  retention.is_spent = freed_by != nullptr && loop.spans(freed_by->place.time) &&
                       (freed_by->place.time < write.place.time ? can_follow(freed_by->place, write.place)
                                                                : can_follow(write.place, freed_by->place));
  bool is_needed = false;
  bool is_freed_in_own_pass = false;
  bool is_handed_on = false;
  bool is_shown = false;
  for (const Value* value : earlier) {
    const GraphState& state = of(*value);
    if (state.graph != Graph::Attached) continue;
    const Backward* own = of(*state.origin).freed_by;
    is_freed_in_own_pass = is_freed_in_own_pass ||
                           (own != nullptr && loop.in_first_pass(own->place.time) &&
                            std::ranges::none_of(conditions_within(own->place, loop), [](const Guard* guard) {
                              return is_periodic(*guard->condition);
                            }));
    // A tensor costs nothing more while the forward that made it waits for a backward anyway.
    const Forward* forward = forward_that_made(*state.origin);
    for (const Backward* backward :
         {state.last_backward, forward != nullptr ? backward_of(*forward) : nullptr}) {
      is_needed = is_needed || (backward != nullptr && backward->place.time > loop.second_pass);
    }
    is_handed_on = is_handed_on || state.is_handed_on;
    is_shown = is_shown || state.is_shown;
  }
  // A backward into an earlier step's freed graph is the fault of carried state, not an excuse for it.
  retention.is_needed = is_needed && !(retention.shape == Shape::State && is_freed_in_own_pass);
  if (retention.is_needed) return;
  retention.is_differentiated_again = is_needed;
  const std::optional<bool> had_autograd =
      origin.autograd != nullptr ? truth(*origin.autograd, write.place.guard) : true;
  if (had_autograd == false || (!had_autograd && !retention.is_spent)) return;
  if (may_be_reset_unseen(retention)) return;

  const bool is_module_state = write.place.roles.forward && write.cell->owner->kind != Kind::Scope;
  if (!retention.is_spent && !(is_module_state && loop.is_driver)) {
    const Forward* forward = forward_behind(**fresh, loop);
    // A loop that calls another module on each pass runs over layers.
    if (forward == nullptr || (forward->module->kind != Kind::Object && varies_with(*forward->module, loop)))
      return;
    if (retention.shape == Shape::Collection && !runs_over_loader(loop) && !reads_batches(loop) &&
        !trains(loop))
      return;
    const bool evaluates = is_in_eval_mode(*forward);
    const bool has_batches =
        reads_batches(loop) && (evaluates || runs_over_loader(loop) || !is_recurrent(loop));
    if (!has_batches && !trains(loop) && !(evaluates && !is_handed_on)) return;
    if ((is_handed_on || is_shown) && !(evaluates && has_batches) &&
        !(trains(loop) && loop_around(origin.place) == &loop && evaluates))
      return;
    if (caller_may_disable_grad(write.place) ||
        (is_module_state && retention.shape == Shape::State && is_reset_by_name(write)))
      return;
  }
  const bool steps = !during(events(Effect::Step), loop).empty();
  if (loop.count.value_or(kFewPasses + 1) <= kFewPasses && !steps) return;
  retention.needless_graph = *fresh;
}

/// Whether code that we did not run may empty or detach the holder between passes.
bool Facts::may_be_reset_unseen(const Retention& retention) const {
  const Write& write = *retention.write;
  const Value& holder = *write.cell->owner;
  if (holder.kind == Kind::Scope || holder.kind == Kind::Namespace) return false;
  if (holder.kind != Kind::Tensor && is_handed_out(holder, *retention.loop)) return true;
  // Libraries reset the state of a whole network in one call.
  Place end = write.place;
  end.time = retention.loop->end;
  if (write.place.roles.forward && write.place.context->self != nullptr &&
      escapes(*write.place.context->self, retention.loop->place.time, end))
    return true;
  // Lightning's loop is complete, with all its hooks. The others stand in for callers that we have not seen.
  return retention.loop->is_driver && retention.loop->iterable == nullptr && is_reset_by_name(write);
}

bool Facts::is_never_emptied(const Retention& retention) const {
  const Write& write = *retention.write;
  if (may_be_reset_unseen(retention) || is_reset_by_name(write)) return false;
  // What a hook was handed belongs to a caller, who may empty it under any name.
  if (retention.loop->is_driver && write.place.roles.hook && write.cell->owner->kind != Kind::Object)
    return false;
  // A holder that is local to some call goes when the call ends.
  const bool is_renewed =
      loop_around(write.cell->owner->place) != nullptr && write.cell->owner->kind == Kind::Object &&
      !write.cell->owner->place.roles.constructor && !retention.loop->spans(write.cell->owner->place.time);
  const auto is_differentiated_later = [&](const Value* value) {
    const Backward* backward = of(*value).last_backward;
    return backward != nullptr && !retention.loop->spans(backward->place.time);
  };
  return !is_renewed && std::ranges::none_of(retention.added, is_differentiated_later);
}

bool Facts::is_reset_by_name(const Write& write) const {
  if (write.place.context->function == nullptr) return false;
  const std::string subject = subject_at(write.place);
  std::string_view name = subject;
  name = name.substr(0, name.find_first_of("[(,"));
  if (name.size() < subject.size() && subject[name.size()] == '(') name = name.substr(0, name.rfind('.'));
  name = trim(name.substr(name.rfind('.') + 1));
  if (write.cell->slot == Slot::Attribute) name = write.cell->key;
  return mentions_.may_be_reset(name, write.place.file(), write.place.context->function->span);
}

bool Facts::is_bounded(const Carry& carry) const {
  const Write& write = *carry.second;
  if (write.cell->owner->has(Mark::Bounded) ||
      (write.how == Write::How::Assign && write.value->has(Mark::Bounded)))
    return true;
  return std::ranges::any_of(conditions_within(write.place, *carry.loop),
                             [](const Guard* guard) { return limits_count(*guard); });
}

}  // namespace torchleak
