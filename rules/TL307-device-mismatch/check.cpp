#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"
#include "source/text.hpp"
#include "syntax/walk.hpp"

namespace torchleak::rules {
namespace {

bool is_called_by_module(const Place& place) {
  return std::ranges::any_of(call_stack(place), [](const Place& level) {
    return level.context->self != nullptr && level.context->self->has(Mark::Module);
  });
}

/// A class that deals with devices may move its weights in ways that we do not follow.
bool may_place_itself(const Value& module) {
  const Value* type = module.kind == Kind::Object ? module.base : nullptr;
  const auto names_a_device = [](const Value* part) {
    return part->syntax != nullptr && part->kind == Kind::Class &&
           std::ranges::any_of((*part->syntax)[2].children, [&](const Node* member) {
             if (member->kind != Syntax::Def) return false;
             const Node& body = part->place.file().tree().body(as_function(*member));
             const auto names_it = [](const Node& node) {
               return contains_any(node.text, {"cuda", "device"});
             };
             // A forward that only makes tensors on a device leaves the weights where they are.
             return holds_call(body, {"to", "cuda"}) ||
                    (member->text != "forward" && holds_any(body, names_it));
           });
  };
  return type != nullptr && (names_a_device(type) || std::ranges::any_of(type->inputs, names_a_device));
}

/// Moves the variable, so that its later uses find it beside the model's output.
std::optional<Fix> move_input(const Forward& forward) {
  const Node& call = *forward.place.node;
  const Node* module = called_module(forward);
  if (module == nullptr || call.children.size() != 2 || call[1].kind != Syntax::Name) return std::nullopt;
  Editor editor(forward.place.file());
  const std::string input = editor.text(call[1]);
  return editor
      .insert_before(*forward.place.statement,
                     input + " = " + input + ".to(next(" + editor.text(*module) + ".parameters()).device)")
      .fix(Safety::Unsafe, "move the input to the model's device");
}

void find_device_mismatch(const Facts& facts, Reporter& out) {
  for (const Pass& pass : facts.passes.all()) {
    const Forward& forward = *pass.forward;
    if (forward.misplaced_layer == nullptr || forward.module->has(Mark::Scatters)) continue;
    // A model with parts on both devices is split on purpose.
    if (forward.module->device != forward.misplaced_layer->device &&
        forward.module->device != Device::Unknown)
      continue;
    if (forward.module->has(Mark::Open) ||
        out.excuses(forward.place, facts.modes.default_device_may_change(forward.place)))
      continue;
    // Library code and a module's own methods are run on whatever device their callers choose.
    if (is_called_by_module(forward.place) || &forward.inputs[0]->place.file() != &forward.place.file() ||
        forward.inputs[0]->has(Mark::Copied))
      continue;
    if (&forward.module->place.file() != &forward.place.file() && forward.inputs[0]->op != Op::Element &&
        forward.inputs[0]->op != Op::Item)
      continue;
    // A caller, or code that we cannot read, may have moved the model.
    const Time built = forward.misplaced_layer->place.time;
    const bool input_on_host = forward.misplaced_input_device == Device::Host;
    // That nothing moved it is known only of a model that is built in the calling code itself.
    const bool is_built_in_view = built > forward.place.context->entry->begin &&
                                  runs_within(forward.place, forward.module->place.context->frame);
    const bool may_be_moved = forward.module->has(Mark::Copied) ||
                              (!input_on_host && (!is_built_in_view || may_place_itself(*forward.module) ||
                                                  forward.inputs[0]->kind == Kind::Choice));
    const Escape* mover = facts.escapes.escape_of(*forward.misplaced_layer, Act::Moves, built, forward.place);
    if (out.excuses(forward.place, mover != nullptr ? Excuse(mover->place, "may move the model")
                                   : may_be_moved   ? "the model may have been moved"
                                                    : Excuse()))
      continue;
    out.report(forward.place, expression_at(forward.place), Severity::Error,
               input_on_host ? "the model is on the GPU, but its input is on the host"
                             : "the input is on the GPU, but the model is on the host")
        .costs("it raises an error on a machine with a GPU")
        .instead(input_on_host
                     ? "assign the moved batch, as in `x = x.to(device)`: a tensor does not move in place"
                     : "move the model with `.to(device)` before building its optimizer")
        .offers(input_on_host ? move_input(forward) : std::nullopt);
  }
}

}  // namespace

extern const Check device_mismatch{.summary = "A model and its input are on different devices",
                                   .severity = Severity::Error,
                                   .run = find_device_mismatch};

}  // namespace torchleak::rules
