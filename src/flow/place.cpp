#include "flow/place.hpp"

#include "flow/trace.hpp"

namespace torchleak {
namespace {

// Choices share their arms, so an unbounded walk can be exponential.
constexpr int kMaxChoiceDepth = 4;

std::optional<bool> truth_within(const Value& value, const Guard* guard, int depth) {
  switch (value.kind) {
    case Kind::Constant: return value.is_truthy_constant();
    case Kind::Function:
    case Kind::Method:
    case Kind::Class:
    case Kind::GradSwitch:
    case Kind::Namespace: return true;
    case Kind::Object:
      if (!value.has(Mark::List) && !value.has(Mark::Dict)) return true;
      break;
    default: break;
  }
  for (const Guard* assumed = guard; assumed != nullptr; assumed = assumed->outer) {
    if (assumed->condition == &value) return assumed->holds;
  }
  if (depth > kMaxChoiceDepth) return std::nullopt;
  if (value.op == Op::Not) {
    const auto operand = truth_within(*value.inputs[0], guard, depth + 1);
    return operand ? std::optional(!*operand) : std::nullopt;
  }
  if (value.kind != Kind::Choice || value.base == nullptr) return std::nullopt;
  if (const auto taken = truth_within(*value.base, guard, depth + 1)) {
    return truth_within(*value.inputs[*taken ? 0 : 1], guard, depth + 1);
  }
  const Guard when{guard, value.base, true};
  const Guard unless{guard, value.base, false};
  const auto first = truth_within(*value.inputs[0], &when, depth + 1);
  return first && first == truth_within(*value.inputs[1], &unless, depth + 1) ? first : std::nullopt;
}

bool is_on_path(const Guard* guard, const Guard* path) {
  while (path != nullptr && path != guard) path = path->outer;
  return path != nullptr;
}

}  // namespace

std::optional<bool> truth(const Value& value, const Guard* guard) { return truth_within(value, guard, 0); }

bool is_tested_to_be_no_module(const Value& value, const Guard* guard) {
  for (; guard != nullptr; guard = guard->outer) {
    const Value& test = *guard->condition;
    if (!guard->holds && test.op == Op::TypeTest && test.text == "module" &&
        &test.inputs[0]->identity() == &value.identity())
      return true;
  }
  return false;
}

bool can_follow(const Place& earlier, const Place& later) {
  if (earlier.time >= later.time || !later.context->entry->comes_after(*earlier.context->entry)) return false;
  for (const Guard* assumed = earlier.guard; assumed != nullptr; assumed = assumed->outer) {
    if (is_on_path(assumed, later.guard)) break;
    if (later.time < assumed->rejoins || truth(*assumed->condition, later.guard) == !assumed->holds)
      return false;
  }
  return true;
}

bool implies(const Guard* known, const Guard* required) {
  for (; required != nullptr && required != known; required = required->outer) {
    if (truth(*required->condition, known) != required->holds) return false;
  }
  return true;
}

}  // namespace torchleak
