#include <algorithm>

#include "facts/facts.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr int kMaxDepth = 8;

std::string_view code_at(const Place& place) { return place.file().tree().code(place.node->span); }

Answer tensor_on_every_path(const Value& value, int depth) {
  if (depth > kMaxDepth) return Answer::Unknown;
  const auto of_input = [&](const Value* input) { return tensor_on_every_path(*input, depth + 1); };
  if (value.kind == Kind::Choice) return of_input(std::ranges::min(value.inputs, {}, of_input));
  if (!value.is_data()) return Answer::No;
  if (value.has(Mark::UsedAsTensor) || value.op == Op::Move) return Answer::Yes;
  if (value.kind == Kind::Unknown) return Answer::Unknown;
  // Recurrent and attention layers return tuples.
  if (value.op == Op::Layer && contains_any(code_at(value.base->place), {"RNN", "LSTM", "GRU", "Attention"}))
    return Answer::Unknown;
  const bool is_arithmetic = value.model == nullptr && (value.op == Op::Add || value.op == Op::Scale);
  if (!is_arithmetic) return Answer::Yes;
  return value.inputs.empty() ? Answer::No : of_input(std::ranges::max(value.inputs, {}, of_input));
}

}  // namespace

Values Facts::values_of(const Node& expression) const {
  // An index costs as much as dozens of searches, and most runs ask once or twice.
  constexpr std::size_t kSearches = 32;
  if (++searches_ == kSearches) {
    for (const Evaluation& evaluation : trace_.evaluations)
      values_by_node_[evaluation.node].push_back(evaluation.value);
  }
  if (searches_ >= kSearches) return values_by_node_[&expression];
  Values values;
  for (const Evaluation& evaluation : trace_.evaluations) {
    if (evaluation.node == &expression) values.push_back(evaluation.value);
  }
  return values;
}

Answer Facts::is_tensor(const Node& expression) const {
  // A call that gives a tensor in training gives one in evaluation too.
  std::map<const Node*, Answer> by_source;
  for (const Value* value : values_of(expression)) {
    const Answer answer = tensor_on_every_path(*value, 0);
    if (answer == Answer::No) return answer;
    Answer& known = by_source[value->place.node];
    known = std::max(known, answer);
  }
  Answer least = by_source.empty() ? Answer::No : Answer::Yes;
  for (const auto& [source, answer] : by_source) least = std::min(least, answer);
  return least;
}

bool Facts::is_one_number(const Node& expression) const {
  const auto is_scalar = [&](const Value* value) {
    // `backward()` without a gradient raises for anything else.
    const bool is_loss = std::ranges::any_of(backwards(), [&](const Backward& backward) {
      return backward.loss->place.node == value->place.node && backward.runner == nullptr &&
             backward.place.node->kind == Syntax::Call && backward.place.node->children.size() == 1;
    });
    if (is_loss || value->size != Size::Scalar) return is_loss;
    return !contains(code_at(value->op == Op::Layer ? value->base->place : value->place), "reduc");
  };
  const Values values = values_of(expression);
  return !values.empty() && std::ranges::all_of(values, is_scalar);
}

bool Facts::is_evaluated_between(const Value& value, Time from, Time to) const {
  const auto& all = trace_.evaluations;
  return std::any_of(std::ranges::lower_bound(all, from, {}, &Evaluation::time),
                     std::ranges::lower_bound(all, std::max(from, to), {}, &Evaluation::time),
                     [&](const Evaluation& seen) { return &seen.value->identity() == &value.identity(); });
}

}  // namespace torchleak
