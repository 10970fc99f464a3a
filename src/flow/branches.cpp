#include <algorithm>

#include "flow/limits.hpp"
#include "flow/machine.hpp"

namespace torchleak {
namespace {

constexpr int kMaxAssumptionDepth = 4;

Device joined_device(const Value& a, const Value& b) {
  const auto is_moved_from = [](const Value& moved, const Value& source) {
    return moved.device == Device::Host && !moved.inputs.empty() && &moved.identity() == &source.identity() &&
           moved.id > source.id;
  };
  // `x.cpu() if offload else x` leaves the choice to the user, while `x.cuda() if available else x` is the
  // GPU.
  if (is_moved_from(a, b) || is_moved_from(b, a)) return a.device == b.device ? a.device : Device::Unknown;
  if (a.kind == Kind::Constant || b.kind == Kind::Constant) return std::max(a.device, b.device);
  const Device most = std::max(a.device, b.device);
  return most == Device::Host ? std::min(a.device, b.device) : most;
}

}  // namespace

void Machine::assume(const Value& condition, bool holds, int depth) {
  if (condition.op == Op::Not) return assume(*condition.inputs[0], !holds, depth);
  if (truth(condition, guard_)) return;
  guard_ = &trace_.guards.emplace_back(Guard{guard_, &condition, holds});
  if (condition.kind != Kind::Choice || condition.base == nullptr || depth > kMaxAssumptionDepth) return;
  // `a and b` is a choice on `a`: when one arm cannot give this result, the other was taken.
  for (const bool taken : {true, false}) {
    const Guard other{guard_->outer, condition.base, !taken};
    const Value& other_arm = *condition.inputs[taken ? 1 : 0];
    if (truth(other_arm, &other) != !holds) continue;
    assume(*condition.base, taken, depth + 1);
    assume(*condition.inputs[taken ? 0 : 1], holds, depth + 1);
    return;
  }
}

Value* Machine::branch(Value* condition, Producer then, Producer otherwise) {
  if (flow_ != Flow::Running) return none_;
  if (const auto known = truth(*condition, guard_)) return *known ? then() : otherwise();
  struct Arm {
    Value* result;
    Changes changes;
    Flow flow;
    const Guard* guard;
  };
  const Guard* before = guard_;
  const auto run_arm = [&](bool holds, Producer body) {
    const Override began(branch_began_, ++clock_);
    const std::size_t checkpoint = heap_.checkpoint();
    assume(*condition, holds);
    Value* result = body();
    if (flow_ == Flow::Raised && guard_ != before) guard_->rejoins = kNever;
    Arm arm{result, heap_.changes_since(checkpoint), std::exchange(flow_, Flow::Running),
            std::exchange(guard_, before)};
    heap_.undo(checkpoint);
    return arm;
  };
  const Arm first = run_arm(true, then);
  const Arm second = run_arm(false, otherwise);
  if (first.flow == Flow::Running && second.flow == Flow::Running) {
    merge(condition, first.changes, second.changes);
    return choose(condition, first.result, second.result);
  }
  const bool first_survives = first.flow == Flow::Running || second.flow == Flow::Raised;
  const Arm& survivor = first_survives ? first : second;
  for (const Change& change : survivor.changes) write(*change.cell, change.value);
  flow_ = survivor.flow;
  // A check that raises does not make what follows it conditional.
  if (flow_ == Flow::Running && (first_survives ? second : first).flow != Flow::Raised)
    guard_ = survivor.guard;
  return survivor.result;
}

void Machine::merge(Value* condition, const Changes& first, const Changes& second) {
  // A tensor's first version is the tensor itself.
  const auto unchanged = [](const Cell& cell) {
    return cell.value == nullptr && cell.slot == Slot::Internal && cell.key == kVersion ? cell.owner
                                                                                        : cell.value;
  };
  // A cell's stamp says where it is in `second`.
  const std::uint32_t base = heap_.stamp_each(second);
  absl::InlinedVector<char, 32> is_merged(first.empty() ? 0 : second.size());
  for (const Change& change : first) {
    const bool is_in_both = change.cell->stamp >= base;
    if (is_in_both) is_merged[change.cell->stamp - base] = 1;
    write(*change.cell,
          choose(condition, change.value,
                 is_in_both ? second[change.cell->stamp - base].value : unchanged(*change.cell)));
  }
  for (std::size_t i = 0; i < second.size(); ++i) {
    if (first.empty() || is_merged[i] == 0)
      write(*second[i].cell, choose(condition, unchanged(*second[i].cell), second[i].value));
  }
}

Value* Machine::choose(Value* condition, Value* first, Value* second) {
  if (first == nullptr || first == second) return second;
  if (second == nullptr) return first;
  Value*& choice = shared_[{condition->id, first->id, second->id}];
  if (choice == nullptr) {
    choice = make(Kind::Choice, Op::Other, {first, second}, condition);
    choice->link = Link::Kept;
    choice->device = joined_device(*first, *second);
    if (&first->identity() == &second->identity()) choice->same = &first->identity();
  }
  return choice;
}

Value* Machine::any_of(const Values& options) {
  Values distinct;
  for (Value* option : options) {
    if (std::ranges::find(distinct, option) == distinct.end()) distinct.push_back(option);
  }
  if (distinct.size() <= 1) return distinct.empty() ? unknown() : distinct[0];
  Value* choice = make(Kind::Choice, Op::Other, distinct);
  choice->link = Link::Kept;
  const bool one_device = std::ranges::all_of(
      distinct, [&](const Value* option) { return option->device == distinct[0]->device; });
  if (one_device) choice->device = distinct[0]->device;
  return choice;
}

/// Narrows a choice by the path taken, and a tensor to its latest version.
Value* Machine::resolve(Value* value) {
  for (bool is_latest = false;;) {
    if (!is_latest && value->marks.has(Mark::Mutated)) {
      Value* version = heap_.find(*value, kVersion, Slot::Internal)->value;
      if (version != nullptr) value = version;
      is_latest = true;
    }
    if (value->kind != Kind::Choice || value->base == nullptr || guard_ == nullptr) return value;
    const auto taken = truth(*value->base, guard_);
    if (!taken) return value;
    value = value->inputs[*taken ? 0 : 1];
  }
}

/// A choice between tensors acts as one tensor. One between objects has to be tried for each.
bool Machine::is_worth_splitting(Value& value) {
  return value.kind == Kind::Choice && value.same == nullptr && value.has_objects;
}

Value* Machine::for_each_option(Value* value, Mapper action) {
  value = resolve(value);
  if (value->kind != Kind::Choice) return action(value);
  Values options = alternatives(*value);
  // Using None would raise, so the other alternatives are the ones in use.
  erase_if(options, [](const Value* option) { return option->is_none(); });
  const auto is_module = [](const Value* option) { return option->has(Mark::Module); };
  if (std::ranges::any_of(options, is_module) && is_tested_to_be_no_module(*value, guard_)) {
    erase_if(options, is_module);
    return options.size() == 1 ? action(options[0]) : action(unknown());
  }
  if (options.size() == 1) return action(options[0]);
  if (!is_worth_splitting(*value) || options.size() > limits::kAlternatives) return action(value);

  const bool is_simple = value->base != nullptr && options.size() == 2 &&
                         value->inputs[0]->kind != Kind::Choice && value->inputs[1]->kind != Kind::Choice;
  const auto from = [&](const auto& self, std::size_t i) -> Value* {
    if (i + 1 == options.size()) return action(options[i]);
    // The same condition for the same option, so that `model.eval()` is certain for a later `model(x)`.
    Value* is_this = is_simple ? value->base : test(Op::Compare, "is", value, options[i]);
    return branch(
        is_this, [&] { return action(options[i]); }, [&] { return self(self, i + 1); });
  };
  return from(from, 0);
}

void Machine::leave(Junction* junction, Value* result) {
  if (junction == nullptr || flow_ != Flow::Running) return;
  if (junction->exits.size() >= limits::kExits) {
    escape({result}, Escape::Through::UnreadCode);
    flow_ = Flow::Raised;
    return;
  }
  Changes changes = heap_.changes_since(junction->checkpoint);
  if (junction == frame_->returns) {
    erase_if(changes, [&](const Change& change) { return change.cell->owner == frame_->scope; });
  }
  junction->exits.push_back({std::move(changes), result, guard_});
  if (guard_ != junction->guard && guard_ != nullptr) guard_->rejoins = kNever;
  flow_ = Flow::Left;
}

/// Joins the paths that left early with the one that is running, if any.
Value* Machine::rejoin(Junction& junction, Value* result) {
  if (junction.exits.empty()) return result;
  std::optional<Changes> state;
  if (flow_ == Flow::Running) state = heap_.changes_since(junction.checkpoint);
  // A closure can outlive the call, so the function's own variables stay as the last path left them.
  Changes variables = heap_.changes_since(junction.checkpoint);
  erase_if(variables, [&](const Change& change) {
    return &junction != frame_->returns || change.cell->owner != frame_->scope;
  });

  for (std::size_t i = junction.exits.size(); i-- > 0;) {
    Exit& exit = junction.exits[i];
    if (exit.guard != junction.guard && exit.guard != nullptr) exit.guard->rejoins = ++clock_;
    if (!state) {
      state = std::move(exit.changes);
      result = exit.result;
      continue;
    }
    // When one test sent the path here, later code can tell the paths apart by that test.
    const Guard* previous = i == 0 ? junction.guard : junction.exits[i - 1].guard;
    const Guard* last = exit.guard;
    const bool one_test =
        last != nullptr && last != junction.guard &&
        (last->outer == junction.guard || (i > 0 && previous != nullptr && last->outer != nullptr &&
                                           last->outer->condition == previous->condition));
    Value* condition = one_test ? const_cast<Value*>(last->condition) : unknown();
    if (one_test && !last->holds) condition = negate(condition);
    heap_.undo(junction.checkpoint);
    merge(condition, exit.changes, *state);
    state = heap_.changes_since(junction.checkpoint);
    result = choose(condition, exit.result, result);
  }
  heap_.undo(junction.checkpoint);
  for (const Change& change : *state) write(*change.cell, change.value);
  for (const Change& change : variables) change.cell->value = change.value;
  flow_ = Flow::Running;
  guard_ = junction.guard;
  return result;
}

Value* Machine::test(Op op, std::string_view name, Value* left, Value* right) {
  Value*& result = shared_[{constant(name, Op::String)->id, left->id, right->id}];
  if (result == nullptr) {
    result = make(Kind::Plain, op, {left, right});
    result->text = name;
  }
  return result;
}

Value* Machine::negate(Value* value) {
  if (const auto known = truth(*value, nullptr)) return boolean(!*known);
  return value->op == Op::Not ? value->inputs[0] : test(Op::Not, "not", value, none_);
}

}  // namespace torchleak
