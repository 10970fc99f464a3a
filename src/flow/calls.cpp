#include <algorithm>

#include "flow/interpreter.hpp"
#include "flow/limits.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

/// Searches a function's text once for each `question`, which is below 4.
bool has_any(const Value& function, unsigned question, std::initializer_list<std::string_view> texts) {
  std::atomic<std::uint8_t>& notes = as_function(*function.syntax).notes;
  const unsigned is_known = 1U << (2 * question);
  const unsigned is_true = 2 * is_known;
  if ((notes & is_known) == 0) {
    const bool found = contains_any(function.place.file().tree().code(function.syntax->span), texts);
    notes |= static_cast<std::uint8_t>(found ? is_known | is_true : is_known);
  }
  return (notes & is_true) != 0;
}

bool changes_training_state(const Value& function) {
  return has_any(
      function, 0,
      {"backward", "zero_grad", ".step(", ".eval(", ".train(", ".grad", "requires_grad", ".close("});
}

bool trains_or_evaluates(const Value& function) {
  return has_any(function, 1, {"backward(", ".eval(", "no_grad", "evaluate(", "train("});
}

/// A call that is given no tensor and no object, such as a test for a library, and picks no device.
bool asks_about_setup(const Value& function, const Arguments& arguments) {
  const auto is_plain = [](const Value* value) {
    return value->kind == Kind::Constant || value->kind == Kind::Plain;
  };
  return std::ranges::all_of(arguments.all(), is_plain) && !has_any(function, 2, {"device", "torch."});
}

/// Recursion over a nested structure needs one more level to reach the tensors, and no more.
bool recurses_too_deep(const Context* context, const Function& function, const Value* self) {
  int activations = 0;
  for (; context != nullptr; context = context->frame->outer()) {
    const bool is_other_layer = self != nullptr && self->kind == Kind::Object && context->self != self;
    if (context->function == &function && !is_other_layer) ++activations;
  }
  return activations >= 2;
}

}  // namespace

Value* Interpreter::call(Value* callee, const Arguments& arguments) {
  return for_each_option(callee, [&](Value* target) -> Value* {
    switch (target->kind) {
      case Kind::Function: {
        Value* function = decorated(target);
        return function->kind == Kind::Function ? call_function(function, arguments)
                                                : call(function, arguments);
      }
      case Kind::Method: {
        Arguments all = arguments;
        all.positional.insert(all.positional.begin(), target->inputs.begin(), target->inputs.end());
        for (const Change& preset : entries_of(*target)) {
          if (all.keyword(preset.cell->key) == nullptr)
            all.keywords.emplace_back(preset.cell->key, preset.value);
        }
        const bool is_forward = target->base->kind == Kind::Function && !target->inputs.empty() &&
                                target->inputs[0]->has(Mark::Module) &&
                                target->base->syntax->text == "forward";
        if (!is_forward) return call(target->base, all);
        return as_forward(target->inputs[0], {}, arguments, [&] { return call(target->base, all); });
      }
      case Kind::Class: return instantiate(target, arguments);
      case Kind::Library:
        if (target->text.starts_with("builtins.")) {
          if (Value* result = call_builtin(target->text.substr(target->text.find('.') + 1), arguments))
            return result;
        }
        return target->model != nullptr ? apply(*target->model, target, nullptr, arguments)
                                        : call_unknown(target, nullptr, arguments);
      case Kind::GradSwitch: {
        Value* function = arguments.first();
        if (function == nullptr || function->kind != Kind::Function)
          return function != nullptr ? unknown() : target;
        function->autograd = target->base;
        return function;
      }
      case Kind::Plain:
      case Kind::Constant: return plain(arguments.all());
      case Kind::Object:
        if (Value* method = method_of(target, "__call__")) return call(method, arguments);
        return call_inherited(target, "__call__", arguments);
      default:
        if (target->op == Op::Attribute && !target->has(Mark::Module))
          return call_inherited(target->base, target->text, arguments);
        return call_unknown(target, nullptr, arguments);
    }
  });
}

Value* Interpreter::call_member(Value* receiver, std::string_view name, const Arguments& arguments) {
  return for_each_option(receiver, [&](Value* object) {
    if (object->kind == Kind::Class && name == "apply" && object->has(Mark::AutogradFunction)) {
      return derive(Op::Other, Link::Kept, data_in(arguments.all()));
    }
    if (Value* member = known_attribute(object, name)) return call(member, arguments);
    if (object->kind == Kind::Class && object->has(Mark::Module) &&
        is_one_of(name, {"from_pretrained", "load_from_checkpoint"})) {
      Value* module = instantiate(object, {.spread = {unknown()}});
      for (const Mark mark :
           {Mark::Restored, Mark::Scatters, name == "from_pretrained" ? Mark::StartsInEval : Mark::Restored})
        module->mark(mark);
      return module;
    }
    return call_inherited(object->kind == Kind::Super ? object->base : object, name, arguments);
  });
}

/// A method that the project does not define: a container's, a library's, or one known only by its name.
Value* Interpreter::call_inherited(Value* receiver, std::string_view name, const Arguments& arguments) {
  if (receiver->kind == Kind::Constant || receiver->kind == Kind::Plain) {
    Values inputs = arguments.all();
    inputs.push_back(receiver);
    Value* result = plain(inputs, receiver->op == Op::String ? Op::String : Op::Other);
    if (name == "format") result->text = receiver->text;
    if (name == "backward") backward(*models_.find_member("torch.Tensor", name), receiver, arguments);
    return result;
  }
  if (receiver->has(Mark::Module) && receiver->kind == Kind::Object &&
      is_one_of(name, {"__call__", "forward"})) {
    return name == "forward"
               ? as_forward(receiver, {}, arguments, [&] { return run_layers(receiver, arguments); })
               : call_module(receiver, arguments);
  }
  if (name == "__init__") {
    if (receiver->has(Mark::List) || receiver->has(Mark::Dict)) {
      for (Value* argument : arguments.positional) {
        if (receiver->has(Mark::Dict)) {
          update(receiver, {{argument}});
        } else if (argument->has(Mark::Module)) {
          append(receiver, argument);
        } else {
          const bool is_named = receiver->has(Mark::Module) &&
                                std::ranges::any_of(alternatives(*argument), [](const Value* option) {
                                  return option->has(Mark::Dict);
                                });
          extend(receiver, is_named ? make(Kind::Adapter, Op::Values, {argument}) : argument);
        }
      }
      if (receiver->has(Mark::Dict)) update(receiver, {.keywords = arguments.keywords});
    } else if (receiver->has(Mark::Open)) {
      escape(arguments.all(), Escape::Through::Call);
    }
    if (receiver->has(Mark::Optimizer) && receiver->inputs.empty())
      receiver->inputs = heap_.store(data_in(arguments.all()));
    return none_;
  }
  if (Value* result = container_method(receiver, name, arguments)) return result;
  const Model* model = method_model(*receiver, name);
  if (model != nullptr && !model->is_property) {
    if (Value* result = apply(*model, nullptr, receiver, arguments)) return result;
  }
  if (name == "__call__") return call_unknown(receiver, nullptr, arguments);
  Value* member = unknown_attribute(receiver, name);
  return call_unknown(member, member->has(Mark::Module) ? nullptr : receiver, arguments);
}

/// Whether a call leads away from what the rules look at, so that what it calls in turn gets few steps.
bool Interpreter::is_detour(const Value& function) const {
  const File& file = function.place.file();
  if (&file == file_) return false;
  if (!file.is_about_training()) return true;
  return is_rationed_ && focus_.relevance != nullptr && forward_ == nullptr &&
         !focus_.relevance->leads_to_training(file, function.syntax->span.begin);
}

/// Whether screening can do without a call: a constructor's bookkeeping in another file, whose result is not
/// used.
bool Interpreter::is_chore(const Value& function) const {
  const File& file = function.place.file();
  return is_skimming() && roles_.constructor && &file != file_ && statement_->kind == Syntax::Expression &&
         statement_->children[0] == node_ &&
         !focus_.relevance->makes_network(file, function.syntax->span.begin);
}

bool Interpreter::can_afford(const Value& function) const {
  if (depth_ > limits::kCallDepth || steps_ > limits::kStepsBeforeSkipping) return false;
  const File& file = function.place.file();
  if (is_rationed_ && steps_ > limits::kStepsForLateEntry)
    return &file == file_ && steps_ < limits::kStepsPerNetwork &&
           relevance_of(function) == Relevance::Level::Clear;
  if (&file == file_) return true;
  // The loops that train and evaluate come last in a program, and are what all the rest was read for.
  if (steps_ > limits::kStepsPerFile) return trains_or_evaluates(function);
  return detour_deadline_ == 0 || steps_ < detour_deadline_ || !is_detour(function);
}

Value* Interpreter::call_function(Value* function, const Arguments& arguments) {
  const Function& definition = as_function(*function->syntax);
  const Tree& tree = function->place.file().tree();
  Value* self = function->inputs.empty() ? nullptr : arguments.get(0);
  if (is_chore(*function)) return none_;
  if (is_skimming() && &function->place.file() != file_ && asks_about_setup(*function, arguments) &&
      !focus_.relevance->leads_to_training(function->place.file(), definition.span.begin))
    return unknown();
  const bool is_affordable = can_afford(*function);
  if (!is_affordable && detour_deadline_ == 0) ++calls_skipped_;
  if (!is_affordable || recurses_too_deep(context_, definition, self)) {
    return skip_function(function, arguments);
  }
  if (tree.body(definition).kind == Syntax::Broken) {
    trace_.met_broken_code = trace_.met_broken_code || &function->place.file() == file_;
    return skip_function(function, arguments);
  }

  if (Value* decorator = read(*function, kMemoized, Slot::Internal))
    record(Effect::Memoize, function, plain(arguments.all()), decorator);
  Value* scope = bind_parameters(function, arguments);
  if (definition.is_generator) return make(Kind::Generator, Op::Other, {scope}, function);
  return run_function(function, scope, nullptr);
}

/// The last name of a parameter's annotation: "Module" for `nn.Module`, "List" for `List[str]`.
std::string_view Interpreter::annotated_type(const Value& function, const Node& parameter) {
  const Node* annotation = parameter.kind == Syntax::Parameter ? parameter.children[1] : nullptr;
  if (annotation == nullptr) return {};
  if (annotation->kind == Syntax::Name || annotation->kind == Syntax::Attribute) return annotation->text;
  return annotation->kind == Syntax::Binary
             ? ""
             : leading_name(function.place.file().tree().code(annotation->span));
}

Value* Interpreter::bind_parameters(Value* function, const Arguments& arguments) {
  const Value* first = function->inputs.empty() ? nullptr : arguments.get(0);
  const bool has_self = first != nullptr && (first->kind == Kind::Object || first->kind == Kind::Class);
  Value* scope =
      make(Kind::Scope, Op::Other, has_self ? Values{arguments.positional[0]} : Values{}, function->base);
  const Nodes parameters = function->syntax->children;
  std::size_t next = 0;
  for (const Node* parameter : parameters) {
    Value* value = nullptr;
    if (parameter->kind == Syntax::StarParameter) {
      Values rest(
          arguments.positional.begin() + static_cast<long>(std::min(next, arguments.positional.size())),
          arguments.positional.end());
      for (Value* spread : arguments.spread) rest.push_back(part_of(spread, Op::Item));
      value = make_list(rest, arguments.spread.empty());
      value->mark(Mark::Tuple);
      next = arguments.positional.size();
    } else if (parameter->kind == Syntax::DoubleStarParameter) {
      value = make_dict();
      for (const auto& [name, argument] : arguments.keywords) {
        const auto is_named = [&name = name](const Node* other) {
          return other->kind == Syntax::Parameter && other->text == name;
        };
        if (std::ranges::none_of(parameters, is_named)) heap_.cell(*value, name, Slot::Item).value = argument;
      }
      for (Value* spread : arguments.spread) update(value, {{spread}});
    } else {
      value = arguments.get(next++, parameter->text);
      if (value == nullptr && !arguments.spread.empty())
        value = part_of(arguments.spread[0], Op::Item, parameter->text);
      if (value == nullptr && parameter->children[0] != nullptr) {
        Frame frame{.scope = function->base};
        const Override defining_scope(frame_, &frame);
        const Override context(context_, enter(function->place.file(), nullptr, nullptr, nullptr));
        value = evaluate((*parameter)[0]);
        flow_ = Flow::Running;
      }
    }
    if (value != nullptr && value->kind == Kind::Unknown) {
      const std::string_view type = annotated_type(*function, *parameter);
      if (type == "Module") value->mark(Mark::Module);
      if (type == "DataLoader") value->mark(Mark::Loader);
      if (type == "Optimizer") value->mark(Mark::Optimizer);
      if (type == "list" || type == "List") value->mark(Mark::List);
    }
    heap_.cell(*scope, parameter->text, Slot::Attribute).value =
        value != nullptr ? value : unknown(Op::Parameter);
  }
  return scope;
}

Value* Interpreter::run_function(Value* function, Value* scope, const Consumer* on_yield) {
  const Function& definition = as_function(*function->syntax);
  const File& file = function->place.file();
  const std::size_t skipped_before = calls_skipped_;
  const bool has_autograd = autograd() == true_;
  called_.insert(&definition);
  if (loop_ != nullptr) {
    entry_->called_in_loop.insert(&definition);
    called_in_loop_.insert(&definition);
    if (roles_.item_access) entry_->called_for_item.insert(&definition);
  }

  Junction returns{heap_.checkpoint(), guard_};
  Frame frame{.scope = scope,
              .function = function,
              .self = scope->inputs.empty() ? nullptr : scope->inputs[0],
              .returns = &returns,
              .on_yield = on_yield};
  const Override frame_scope(frame_, &frame);
  const Override context(context_, enter(file, function, frame.self, nullptr));
  const Override deeper(depth_, depth_ + 1);
  const Override detour(detour_deadline_, !is_detour(*function)   ? 0
                                          : detour_deadline_ != 0 ? detour_deadline_
                                                                  : steps_ + limits::kStepsOutsideTorch);
  Value* grad = function->has(Mark::GradUnknown) && autograd() != false_ ? unknown() : scoped_grad_;
  const Override mode(scoped_grad_,
                      function->autograd != nullptr ? const_cast<Value*>(function->autograd) : grad);
  execute(&file.tree().body(definition));
  Value* result = rejoin(returns, none_);
  guard_ = returns.guard;
  // A run that had to skip calls knows less than one that starts here, unless it knows that autograd is off.
  if (calls_skipped_ == skipped_before || !has_autograd || &file == file_) entry_->called.insert(&definition);
  // A function that only raises is abstract: the real one is in a subclass that we do not see.
  if (flow_ == Flow::Running || contains(file.tree().code(definition.span), "exit(")) return result;
  flow_ = Flow::Running;
  Arguments arguments;
  for (const Cell* cell = scope->cells; cell != nullptr; cell = cell->next) {
    if (cell->value != nullptr && cell->value != frame.self)
      arguments.positional.insert(arguments.positional.begin(), cell->value);
  }
  return call_unknown(function, frame.self, arguments);
}

Value* Interpreter::skip_function(Value* function, const Arguments& arguments) {
  if (changes_training_state(*function)) escape({}, Escape::Through::UnreadCode);
  const bool is_method = !function->inputs.empty() && !arguments.positional.empty();
  return call_unknown(function, is_method ? arguments.positional[0] : nullptr,
                      is_method ? arguments.without_first() : arguments);
}

/// Code that we cannot read may differentiate, clear or switch the mode of anything that it is handed.
Value* Interpreter::call_unknown(Value* callee, Value* receiver, const Arguments& arguments) {
  const auto run = [&] {
    Values handed = arguments.all();
    if (receiver != nullptr && receiver->is_data()) handed.push_back(receiver);
    Value* result = make(Kind::Unknown, Op::Call, data_in(handed), callee);
    result->link = Link::Maybe;
    result->autograd = autograd();
    for (const Value* input : result->inputs) result->device = std::max(result->device, input->device);
    if (forward_ != nullptr) result->device = std::max(result->device, forward_->module->device);
    // It may move its result, unless it is a network.
    if (result->device == Device::Host || !callee->has(Mark::Module)) result->device = Device::Unknown;
    if (const Value* first = arguments.get(0); first != nullptr && first->kind == Kind::Generator)
      element_of(arguments.positional[0]);
    if (receiver != nullptr && !receiver->is_data()) handed.push_back(receiver);
    // A callback without arguments works on what it has closed over.
    escape(
        handed,
        handed.empty() && callee->op == Op::Parameter ? Escape::Through::UnreadCode : Escape::Through::Call,
        result);
    if (forward_ != nullptr && callee->kind != Kind::Library) forward_->has_unseen_layers = true;
    return result;
  };
  const bool may_be_module = callee->kind == Kind::Unknown || callee->kind == Kind::Choice;
  const bool has_input =
      !arguments.positional.empty() || !arguments.keywords.empty() || !arguments.spread.empty();
  if (!may_be_module || !has_input || forward_ != nullptr) return run();
  // Whether it is a module is settled later, by how the rest of the file uses it.
  return as_forward(callee, receiver != nullptr ? callee->text : std::string_view(), arguments, run);
}

}  // namespace torchleak
