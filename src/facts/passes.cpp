#include <algorithm>

#include "facts/facts.hpp"
#include "index/lookups.hpp"

namespace torchleak {
namespace {

/// Attributes and weights are made when first mentioned, which may be during a forward; they are not its
/// work.
bool is_activation(const Value& value) {
  return value.kind == Kind::Tensor
             ? value.op != Op::Leaf
             : value.kind == Kind::Unknown && (value.op == Op::Call || value.op == Op::Layer);
}

}  // namespace

/// A forward may also rebuild a table of constants. Where its output is known to be attached, only the
/// attached values are its work.
Graph Facts::least_graph_of_work(const Forward& forward) const {
  const auto is_attached = [&](const Value* output) { return graphs_.is_attached(*output); };
  return !forward.outputs.empty() && std::ranges::all_of(forward.outputs, is_attached) ? Graph::Attached
                                                                                       : Graph::Unknown;
}

const Backward* Facts::backward_of(const Forward& forward) const {
  const Graph least = least_graph_of_work(forward);
  for (std::uint32_t id = forward.end_value; id-- > forward.first_value;) {
    const Value& value = *trace_.heap.values()[id];
    const GraphState& state = of(value);
    if (!is_activation(value) || state.graph < least || state.last_backward == nullptr) continue;
    return state.freed_by != nullptr ? state.freed_by : state.last_backward;
  }
  return nullptr;
}

const Forward* Facts::forward_that_made(const Value& value) const {
  const auto after = std::ranges::upper_bound(forwards_, value.id, {}, &Forward::first_value);
  return after != forwards_.begin() && value.id < (*(after - 1))->end_value ? *(after - 1) : nullptr;
}

const Forward* Facts::forward_that_computed(const Value& value) const {
  return is_activation(value) ? forward_that_made(value) : nullptr;
}

/// The last forward of a loop that a value was computed from.
const Forward* Facts::forward_behind(const Value& value, const Loop& loop) const {
  const std::span<const Forward* const> inside = forwards_in(loop);
  if (inside.empty()) return nullptr;
  const Forward* last = nullptr;
  walk_inputs(value, [&](const Value& step) {
    if (step.id < (last != nullptr ? last->end_value : inside.front()->first_value)) return false;
    const Forward* maker = forward_that_computed(step);
    if (maker != nullptr && loop.spans(maker->place.time)) last = maker;
    return true;
  });
  return last;
}

void Facts::find_passes() {
  std::map<std::pair<std::uint64_t, const Node*>, std::size_t> by_path;
  for (const Forward& forward : trace_.forwards) {
    if (!graphs_.is_forward(forward)) continue;
    forwards_.push_back(&forward);
    // A driver's own call is in nobody's source.
    if (forward.place.node->kind != Syntax::Call) continue;
    const auto [entry, is_new] =
        by_path.try_emplace({forward.place.path(), forward.module->place.node}, passes_.size());
    if (is_new) passes_.push_back({.forward = &forward});
    Pass& pass = passes_[entry->second];
    pass.repetitions.push_back(&forward);
    if (pass.backward == nullptr) pass.backward = backward_of(forward);
    const Loop* loop = loop_around(forward.place);
    const bool is_attached = least_graph_of_work(forward) == Graph::Attached;
    for (std::uint32_t id = forward.first_value; id < forward.end_value; ++id) {
      const Value& value = *trace_.heap.values()[id];
      if (!is_activation(value) || (is_attached && !graphs_.is_attached(value))) continue;
      const GraphState& state = of(value);
      pass.builds_graph = pass.builds_graph || (state.origin == &value && value.autograd != nullptr &&
                                                truth(*value.autograd, nullptr) == true);
      pass.affects_training = pass.affects_training || state.affects_training;
      pass.makes_target =
          pass.makes_target ||
          (state.target_of != nullptr && (loop == nullptr || loop->spans(state.target_of->place.time)));
      pass.is_handed_on = pass.is_handed_on || (state.is_handed_on && state.graph != Graph::None);
    }
    for (const Value* output : forward.outputs) {
      pass.is_shown = pass.is_shown || of(*output).is_shown;
      pass.is_read = pass.is_read || of(*output).is_read;
      pass.is_scored = pass.is_scored || of(*output).is_scored;
    }
  }
  for (const Pass& pass : passes_) {
    if (pass.backward == nullptr) continue;
    for (const Place& place : call_stack(pass.forward->place)) training_calls_.insert(place.node);
  }
}

bool Facts::is_in_own_batch_loop(const Place& place) const {
  return place.context->loop != nullptr && reads_batches(*place.context->loop);
}

Place Facts::place_to_report(const Pass& pass) const {
  const std::vector<Place> stack = call_stack(pass.forward->place);
  const auto own = std::ranges::find_if(stack, [&](const Place& place) {
    const Context& frame = *place.context->frame;
    // A module's own method is one more way to call the module.
    const bool is_module_method = frame.self != nullptr && frame.self->has(Mark::Module) &&
                                  !frame.self->has(Mark::Lightning) && place.context == &frame;
    return !is_module_method && (!training_calls_.contains(place.node) || is_in_own_batch_loop(place));
  });
  return own != stack.end() ? *own : stack.back();
}

Excuse Facts::caller_may_disable_grad(const Place& place) const {
  const Entry& entry = *place.context->entry;
  if (entry.function == nullptr || entry.is_driven) return {};
  const Code call = call_without_grad(program_, {entry.file, entry.function});
  return call ? Excuse(call, "may lead here with autograd off") : Excuse();
}

std::string Facts::assumption_about(const Forward& forward) const {
  if (forward.place.node->kind != Syntax::Call || !graphs_.is_taken_for_module(*forward.module)) return {};
  return "`" + spelling(forward.place.file(), (*forward.place.node)[0]) + "` is a network";
}

Device Facts::device_of(const Value& value) const {
  const bool is_result = value.device == Device::Unknown && value.op == Op::Call && !value.inputs.empty() &&
                         graphs_.is_taken_for_module(*value.base);
  return is_result ? value.inputs[0]->device : value.device;
}

bool Facts::is_called(const Value& value) const {
  return std::ranges::any_of(trace_.forwards, [&](const Forward& call) {
    return call.method.empty() &&
           std::ranges::count(alternatives(const_cast<Value&>(*call.module)), &value.identity()) > 0;
  });
}

Excuse Facts::may_need_autograd(const Forward& forward) const {
  const Value& module = *forward.module;
  const bool is_from_library =
      module.op == Op::Call && module.base->kind == Kind::Library && module.base->text != "torch.load";
  const Code candidate =
      module.kind == Kind::Object || is_from_library ? Code{} : forward_that_differentiates(index());
  if (!candidate) return {};
  Excuse excuse("could be what runs here, and takes a gradient");
  excuse.site = {candidate.file,
                 {candidate->span.begin, candidate.file->source().line_at(candidate->span.begin).end}};
  return excuse;
}

bool Facts::is_generated(const Value& input) const {
  bool generated = false;
  walk_inputs(input, [&](const Value& step) {
    generated = generated || step.op == Op::Layer ||
                (step.has(Mark::Random) && loop_around(step.place) == loop_around(input.place));
    return !generated && step.op != Op::Element && step.op != Op::View && step.op != Op::Item;
  });
  return generated;
}

bool Facts::comes_from_network(const Value& value) const {
  bool found = false;
  walk_inputs(value, [&](const Value& step) {
    found = found || step.op == Op::Layer || step.op == Op::Call || of(step).origin == &step;
    return !found;
  });
  return found;
}

Excuse Facts::feeds_later_network(const Value& value, const Loop& loop) const {
  const auto later =
      std::ranges::upper_bound(forwards_, loop.end, {}, [](const Forward* one) { return one->place.time; });
  for (const Forward* forward : std::ranges::subrange(later, forwards_.end())) {
    if (forward->place.context->entry != loop.place.context->entry) break;
    bool is_fed = false;
    walk_inputs(forward->inputs, [&](const Value& step) {
      is_fed = is_fed || &step == &value;
      return !is_fed && step.id > value.id && step.device != Device::Host && step.kind != Kind::Plain;
    });
    if (is_fed) return {forward->place, "runs on what is stored, and needs it on the device"};
  }
  return {};
}

bool Facts::depends_on(const Value& value, const Forward& forward) const {
  bool found = false;
  walk_inputs(value, [&](const Value& step) {
    found = found || (step.id >= forward.first_value && step.id < forward.end_value && is_activation(step));
    return !found && step.id >= forward.first_value;
  });
  return found;
}

}  // namespace torchleak
