#include "proof/readers.hpp"

#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr std::size_t kMostTasks = 20'000;

}  // namespace

Fate Readers::of_value(Program& program, SeenCallees seen, Code expression) {
  Readers readers(program, seen);
  readers.flow(expression, {});
  return readers.finish();
}

Fate Readers::of_original(Program& program, SeenCallees seen, Code name) {
  Readers readers(program, seen);
  readers.follows_results_ = false;
  for (const Code definition : program.definitions(name)) readers.bind(definition, {});
  return readers.finish();
}

Fate Readers::finish() {
  for (; !waiting_.empty() && !(follows_results_ && fate_.surely_differentiated); waiting_.pop_front()) {
    const Task& task = *waiting_.front();
    if (known_.size() > kMostTasks || program_.is_exhausted()) {
      note(fate_.unread, task.code);
      break;
    }
    if (task.step == Step::Flow) follow(task.code, task.held);
    if (task.step == Step::Bind) assign(task.code, task.held);
    if (task.step == Step::Fill) trace_container(task.code, task.held);
  }
  return fate_;
}

void Readers::add(Step step, Code code, Held held) {
  if (!code || (!held.is_same && !follows_results_)) return;
  if (held.filled_depth > static_cast<int>(held.layers.size()) + 1) return lose(code, held);
  const auto [task, is_new] = known_.insert({step, code, std::move(held)});
  if (is_new) waiting_.push_back(&*task);
}

void Readers::note(Code& first, Code where) {
  if (!first) first = where;
}

void Readers::lose(Code where, const Held& held) {
  note(held.is_by_name ? fate_.unread_by_name : fate_.unread, where);
}

void Readers::follow(Code expression, const Held& held) {
  if (expression.is(Syntax::ImportFrom)) return bind(expression, held);
  const Code user = expression.parent();
  const bool is_first = user[0] == expression;
  switch (user->kind) {
    case Syntax::Expression:
    case Syntax::Format:
    case Syntax::Not:
    case Syntax::Slice:
    case Syntax::If:
    case Syntax::While:
    case Syntax::Delete: return;
    case Syntax::Conditional: return is_first ? void() : flow(user, held);
    case Syntax::And:
    case Syntax::Or: return flow(user, held);
    case Syntax::Unary:
    case Syntax::Binary: return through_operator(expression, held);
    case Syntax::Compare: return through_comparison(expression, held);
    case Syntax::Subscript: return through_subscript(expression, held);
    case Syntax::Attribute: return through_attribute(user, held);
    case Syntax::Tuple: return flow(user, held.inside(key_in_tuple(expression)));
    case Syntax::List: return flow(user, held.inside());
    case Syntax::Comprehension: return is_first ? flow(user, held.inside()) : void();
    case Syntax::Pair:
      if (is_first && held.is_same) note(fate_.inspected, expression);
      return flow(user.parent(), held.inside(is_first ? "" : key_of(user[0])));
    case Syntax::Star:
    case Syntax::DoubleStar:
      return user.parent().is(Syntax::Call) ? into_call(user, held.any_entry())
                                            : flow(user.parent(), held.any_entry().inside());
    // A tensor or a container cannot be called, so this is something else of the same name.
    case Syntax::Call: return is_first ? void() : into_call(expression, held);
    case Syntax::Keyword: return user.parent().is(Syntax::Call) ? into_call(user, held) : lose(user, held);
    case Syntax::For:
    case Syntax::ForClause: return bind(user[0], held.any_entry());
    case Syntax::WithItem: return bind(user[1], held);
    case Syntax::Parameter: return bind(user, held);
    case Syntax::Walrus: bind(user[0], held); return flow(user, held);
    case Syntax::Assign:
      for (const Node* target : user->children.subspan(1)) bind(user.at(target), held);
      return;
    case Syntax::AugAssign: return through_update(expression, held);
    case Syntax::Return: return out_of(user.function(), held);
    case Syntax::Yield: return out_of(user.function(), held.inside());
    case Syntax::YieldFrom: return out_of(user.function(), held.reordered());
    // The rest of a chained comparison, or the guard of a `case`.
    case Syntax::Opaque:
      return user.parent().is(Syntax::Compare) || user.parent().is(Syntax::If) ? void() : lose(user, held);
    default: return lose(expression, held);
  }
}

void Readers::through_operator(Code operand, const Held& held) {
  const Code result = operand.parent();
  const Code other = result.is(Syntax::Binary) ? result[result[0] == operand ? 1 : 0] : Code{};
  if (other.is(Syntax::String) || other.is(Syntax::Format)) return;
  // Its class defines the operator.
  if (other && std::ranges::count(program_.meanings(other), Meaning::Kind::Instance, &Meaning::kind) > 0)
    lose(result, held);
  const bool joins = held.may_be_container() && is_one_of(result->text, {"+", "*", "|"});
  flow(result, joins ? held.reordered() : held.computed());
}

void Readers::through_comparison(Code operand, const Held& held) {
  const Code test = operand.parent();
  const Code other = test[test[0] == operand ? 1 : 0];
  if (other.is(Syntax::None) || other.is(Syntax::String)) return;
  const bool searches = test->text.ends_with("in");
  const Held compared = searches && test[1] == operand ? held.any_entry() : held;
  if ((searches || test->text.starts_with("is")) && compared.may_be_same_tensor())
    note(fate_.inspected, test);
}

void Readers::through_subscript(Code part, const Held& held) {
  const Code entry = part.parent();
  // Only a dict can be indexed by a tensor that has a graph, and it goes by identity.
  if (entry[0] != part) return held.may_be_same_tensor() ? note(fate_.inspected, entry) : void();
  const std::optional<Held> picked =
      entry[1].is(Syntax::Slice) ? held.reordered() : held.entry(key_of(entry[1]));
  if (!picked) return;
  if (!entry.is_target() || entry.parent().is(Syntax::AugAssign)) return flow(entry, *picked);
  // What is put here may be the container that was filled.
  if (held.filled_depth > 0) trace_definition(entry, *picked);
}

void Readers::through_update(Code part, const Held& held) {
  const Code target = part.parent()[0];
  const Held result = held.may_be_container() ? held.reordered() : held.computed();
  // This changes the graph that a backward finds under the tensor's other names.
  if (part == target && held.may_be_same_tensor()) note(fate_.differentiated, part.parent());
  bind(target, result);
  // A number is replaced, but a list or a tensor is changed under all of its names.
  if (part != target) fill(target, result.by_name(result.layers.empty()));
}

void Readers::out_of(Code function, Held held) {
  if (!function) return;
  if (!held.calls.empty() && held.calls.back().first == function) {
    const Code call = held.calls.back().second;
    held.calls.pop_back();
    return flow(call, held);
  }
  // It may have come from one caller, and now goes to them all.
  held = held.by_name(!held.calls.empty());
  held.calls.clear();
  const Callers callers = program_.callers(function);
  if (callers.escape) lose(callers.escape->code, held.by_name(callers.escape->is_by_name));
  for (const auto& [call, is_by_name] : callers.calls) flow(call, held.by_name(is_by_name));
}

}  // namespace torchleak
