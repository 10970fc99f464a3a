#include "proof/witness.hpp"

#include "index/order.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr int kDeepestHelper = 3;

/// Whether some call passes the test, among those that run whenever the simple statement does.
bool makes_call(Code code, StatementTest test) {
  if (!code || code.is_function() || code.is(Syntax::Class) || code.is(Syntax::Comprehension)) return false;
  if (code.is(Syntax::Call) && test(code)) return true;
  const bool is_lazy = code.is(Syntax::Conditional) || code.is(Syntax::And) || code.is(Syntax::Or);
  return std::ranges::any_of(is_lazy ? code->children.first(1) : code->children,
                             [&](const Node* part) { return makes_call(code.at(part), test); });
}

const Model* model_of_method(Program& program, Code call) {
  if (!call[0].is(Syntax::Attribute)) return nullptr;
  const Meaning& callee = program.meanings(call[0])[0];
  if (callee.kind != Meaning::Kind::Unknown) return callee.model;
  const Model* model = program.models().find_member("torch.Tensor", call[0]->text);
  return model != nullptr ? model : program.models().find_member("untyped", call[0]->text);
}

bool frees_its_graph(Program& program, Code call) {
  const Model* model = model_of_method(program, call);
  if (model == nullptr || model->effect != Effect::Backward) return false;
  const std::size_t most_positional = model->subject_only ? 2 : 1;
  std::size_t positional = 0;
  return std::ranges::none_of(arguments_of(call), [&](const Node* argument) {
    if (argument->kind == Syntax::Keyword)
      return argument->text.ends_with("_graph") && (*argument)[0].kind != Syntax::False;
    return argument->kind == Syntax::Star || argument->kind == Syntax::DoubleStar ||
           ++positional > most_positional;
  });
}

/// The name under `loss.mean().backward()`, `scaler.scale(loss).backward()` or `engine.backward(loss)`.
Code differentiated_name(Program& program, Code call) {
  Code subject = call->children.size() > 1 && !call[1].is(Syntax::Keyword) ? call[1] : call[0][0];
  // With a tensor as the receiver, the argument is a gradient. Only a tensor can be either.
  while (subject.is(Syntax::Call)) {
    const Model* model = model_of_method(program, subject);
    if (model == nullptr || model->graph != Link::Kept) return {};
    if (model->on_argument && subject->children.size() == 2) {
      subject = subject[1];
    } else if (model->returns == Returns::Tensor && program.meanings(subject[0])[0].model == nullptr) {
      subject = subject[0][0];
    } else {
      return {};
    }
  }
  return subject.is(Syntax::Name) ? subject : Code{};
}

bool see_same_value(Program& program, Code one, Code other) {
  if (!other || one.variable() != other.variable()) return false;
  const auto [begin, end] = std::minmax(one->span.begin, other->span.begin);
  const auto is_between = [&](const Node* definition) {
    return definition->span.begin > begin && definition->span.begin < end;
  };
  return program.definitions(one) == program.definitions(other) &&
         std::ranges::none_of(one.variable()->definitions, is_between);
}

bool runs_backward(Program& program, SeenCallees seen, Code call, int depth) {
  if (frees_its_graph(program, call)) return true;
  if (depth == kDeepestHelper) return false;
  const auto is_backward = [&](Code inner) { return runs_backward(program, seen, inner, depth + 1); };
  const auto has_backward = [&](Code statement) { return makes_call(statement, is_backward); };
  const auto always_runs_one = [&](Code function) {
    const auto is_after_one = [&](const Node* result) {
      return has_backward(function.at(result)) || certainly_before(function.at(result), has_backward);
    };
    return always_does(function.at(&function.file->tree().body(as_function(*function.node))), has_backward) &&
           std::ranges::all_of(function.file->names().results(*function.node), is_after_one);
  };
  const Codes callees = seen(call);
  return !callees.empty() && std::ranges::all_of(callees, always_runs_one);
}

}  // namespace

bool has_own_backward(Program& program, Code name) {
  const auto is_on_it = [&](Code call) {
    return frees_its_graph(program, call) &&
           see_same_value(program, name, differentiated_name(program, call));
  };
  const auto has_one = [&](Code statement) { return makes_call(statement, is_on_it); };
  return name.is(Syntax::Name) && (certainly_before(name, has_one) || certainly_after(name, has_one));
}

bool follows_a_backward(Program& program, SeenCallees seen, Code code) {
  const auto is_backward = [&](Code call) { return runs_backward(program, seen, call, 0); };
  const auto has_one = [&](Code statement) { return makes_call(statement, is_backward); };
  return has_one(code) || certainly_before(code, has_one);
}

}  // namespace torchleak
