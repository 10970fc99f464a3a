// What calls do with a followed tensor, as an argument or as the receiver.

#include "proof/readers.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr std::size_t kDeepestCall = 6;

bool has_keyword(Code call, std::string_view name) {
  return std::ranges::any_of(arguments_of(call), [&](const Node* argument) {
    return argument->kind == Syntax::Keyword && argument->text == name;
  });
}

}  // namespace

void Readers::into_call(Code argument, const Held& held) {
  const Code call = argument.parent();
  for (const Meaning& callee : Meanings(program_.meanings(call[0]))) {
    const Codes bodies = program_.bodies(callee);
    for (const Code body : bodies) into_function(argument, body, held);
    if (!bodies.empty()) continue;
    if (callee.kind == Meaning::Kind::Library) {
      into_library(argument, callee, held);
    } else if (callee.kind == Meaning::Kind::LibraryResult && callee.model->marks.has(Mark::Criterion)) {
      flow(call, held.computed());
    } else if (callee.kind == Meaning::Kind::LibraryResult && callee.model->graph == Link::Maybe) {
      through_model(call, *callee.model, held);
    } else {
      into_unknown(argument, held);
    }
  }
}

void Readers::into_function(Code argument, Code function, const Held& held) {
  if (!program_.runs_as_written(function)) lose(argument.parent(), held);
  Held inside = held;
  if (inside.calls.size() == kDeepestCall) return lose(argument.parent(), held);
  inside.calls.emplace_back(function, argument.parent());
  for (const Code parameter : program_.parameters_for(argument, function))
    bind(parameter, parameter.is(Syntax::Parameter) ? inside : inside.inside());
}

void Readers::into_unknown(Code argument, const Held& held) {
  const Code call = argument.parent();
  const Codes seen = seen_(call);
  for (const Code function : seen) into_function(argument, function, held);
  if (!call[0].is(Syntax::Attribute)) return lose(call, held.by_name(!seen.empty()));
  if (call[0][0].is(Syntax::String) || call[0][0].is(Syntax::Format)) return;
  if (seen.empty() && into_container(argument, held)) return;

  const std::string_view name = call[0]->text;
  const Codes methods = program_.methods(name, *call.file);
  for (const Code method : methods) into_function(argument, method, held.by_name());
  const Model* model = program_.models().find_member("untyped", name);
  if (model == nullptr) model = program_.models().find_member("torch.Tensor", name);
  if (model != nullptr) through_model(call, *model, held.by_name(model->effect != Effect::Backward));
  if (model != nullptr && model->in_place) fill(call[0][0], held.computed());
  // The receiver may be of a class that we do not have.
  lose(call, held.by_name(model != nullptr || !methods.empty()));
}

/// For the methods that put their argument into a list, a set or a dict.
bool Readers::into_container(Code argument, const Held& held) {
  const Code method = argument.parent()[0];
  if (is_one_of(method->text, {"append", "appendleft", "insert", "setdefault"})) {
    fill(method[0], held.inside());
  } else if (is_one_of(method->text, {"extend", "update"})) {
    fill(method[0], argument.is(Syntax::Keyword) ? held.inside(argument->text) : held.any_entry().inside());
  } else if (!is_one_of(method->text, {"get", "pop"}) || argument.index() != 2) {
    return false;
  }
  // A default may come back.
  if (is_one_of(method->text, {"get", "pop", "setdefault"})) flow(argument.parent(), held);
  return true;
}

void Readers::into_library(Code argument, const Meaning& callee, const Held& held) {
  const Code call = argument.parent();
  constexpr std::string_view kBuiltins = "builtins.";
  if (callee.name.starts_with(kBuiltins)) {
    if (!into_builtin(argument, std::string_view(callee.name).substr(kBuiltins.size()), held))
      lose(call, held);
    return;
  }
  if (callee.model == nullptr || has_keyword(call, "out")) return lose(call, held);
  if (callee.model->in_place && argument.index() > 1) fill(call[1], held.computed());
  through_model(call, *callee.model, held);
}

bool Readers::into_builtin(Code argument, std::string_view name, const Held& held) {
  const Code call = argument.parent();
  if (is_one_of(name, {"print", "str", "repr", "format", "float", "int", "bool", "len", "any", "all", "range",
                       "isinstance", "type", "hasattr"}))
    return true;
  // A function that we are not following would be called on each entry.
  if (has_keyword(call, "key")) return false;
  if (is_one_of(name, {"abs", "pow", "round", "divmod"})) {
    flow(call, held.computed());
  } else if (name == "sum") {
    flow(call, held.layers.size() > 1 || held.is_blurred ? held.blurred() : held.computed());
  } else if (is_one_of(name, {"max", "min", "next"})) {
    flow(call,
         argument.index() == 1 && (name == "next" || call->children.size() == 2) ? held.any_entry() : held);
  } else if (name == "dict" && argument.is(Syntax::Keyword)) {
    flow(call, held.inside(argument->text));
  } else if (is_one_of(name, {"list", "tuple", "sorted", "reversed", "iter", "deque", "chain", "copy"})) {
    flow(call, argument.is(Syntax::Star) ? held.blurred() : held.reordered());
  } else if (name == "enumerate") {
    flow(call, held.any_entry().inside("1").inside());
  } else if (name == "zip" && !argument.is(Syntax::Star)) {
    flow(call, held.any_entry().inside().inside());
  } else if (is_one_of(name, {"zip", "dict", "deepcopy"})) {
    flow(call, held.blurred());
  } else if (is_one_of(name, {"id", "hash", "set", "frozenset"}) && held.is_same) {
    note(fate_.inspected, call);
  } else {
    return false;
  }
  return true;
}

void Readers::through_model(Code result, const Model& model, const Held& held) {
  if (model.effect == Effect::Backward || model.effect == Effect::Gradients) {
    note(fate_.differentiated, result);
    if (!held.is_by_name && !held.is_blurred) note(fate_.surely_differentiated, result);
    return;
  }
  if (model.inspects) return note(fate_.inspected, result);
  if (model.graph == Link::Cut || model.returns == Returns::Device) return;
  switch (model.returns) {
    case Returns::Subject: return flow(result, held);
    case Returns::Arguments: return flow(result, held.blurred());
    // It keeps nothing, but may hand back what it was given, as `random.shuffle` or `math.prod` would.
    case Returns::Plain:
      return flow(result, model.graph == Link::Maybe ? held.computed() : held.computed().blurred().by_name());
    case Returns::Pair:
    case Returns::Tensor: break;
    default: return lose(result, held);
  }
  // `to` and `contiguous` give the tensor itself when there is nothing to do.
  const bool may_give_it_back = model.in_place || (model.subject_only && !model.shares_storage);
  flow(result, may_give_it_back && held.layers.empty() ? held : held.computed());
}

void Readers::through_attribute(Code attribute, const Held& held) {
  const std::string_view name = attribute->text;
  const bool is_called = attribute.is_callee();
  if (attribute.is_target() || (is_called && name.ends_with('_') && !name.ends_with("__"))) {
    if (held.may_be_same_tensor()) note(fate_.altered, attribute);
    if (!is_called) return;
  }
  const Code result = is_called ? attribute.parent() : attribute;
  const bool is_container_method =
      is_called && held.may_be_container() && through_container_method(result, held);
  if (is_container_method && !held.is_blurred) return;
  // A container may be a tensor that was written by index.
  const Model* model = program_.models().find_member("torch.Tensor", name);
  if (model == nullptr || model->is_property == is_called)
    return is_container_method ? void() : lose(result, held);
  if (model->returns != Returns::Plain || model->inspects) through_model(result, *model, held);
}

bool Readers::through_container_method(Code call, const Held& held) {
  const std::string_view name = call[0]->text;
  if (is_one_of(name, {"get", "pop", "popleft", "setdefault"})) {
    const std::optional<Held> picked = held.entry(call->children.size() > 1 ? key_of(call[1]) : "");
    if (picked) flow(call, *picked);
  } else if (is_one_of(name, {"values", "copy"})) {
    flow(call, held.reordered());
  } else if (is_one_of(name, {"items", "popitem"})) {
    const Held pair = held.any_entry().inside("1");
    flow(call, name == "items" ? pair.inside() : pair);
  } else if (is_one_of(name, {"index", "remove", "count"})) {
    if (held.is_same) note(fate_.inspected, call);
  } else if (!is_one_of(name,
                        {"append", "appendleft", "insert", "extend", "update", "keys", "clear", "reverse"})) {
    return false;
  }
  // What is put in may be the container that was filled.
  if (held.filled_depth > 0 && call->children.size() > 1) {
    const Code last = call[call->children.size() - 1];
    if (is_one_of(name, {"append", "appendleft", "insert", "setdefault"})) fill(last, held.any_entry());
    if (is_one_of(name, {"extend", "update"})) fill(last, held);
  }
  return true;
}

}  // namespace torchleak
