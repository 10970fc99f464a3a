#include <algorithm>

#include "engine/rule.hpp"

namespace torchleak::rules {
namespace {

/// Where a network's graph was lost on the way to `loss`; null unless every way was cut.
const Value* where_cut(const Facts& facts, const Value& loss) {
  const Value* cut = nullptr;
  bool may_have_graph = false;
  walk_inputs(loss, [&](const Value& value) {
    const Graph graph = facts.of(value).graph;
    if (passes_gradients(value) && value.op != Op::Call && value.op != Op::Layer) {
      // Only the loss itself counts as re-armed. An input that asks for gradients is how saliency is computed.
      const bool is_input = value.op == Op::Rearm && facts.of(value).size != Size::Scalar;
      may_have_graph = may_have_graph || is_input || (value.kind == Kind::Unknown && value.op != Op::Mutation && value.op != Op::Move);
      return !may_have_graph;
    }
    if (value.op == Op::Layer && value.base->has(Mark::Criterion) && passes_gradients(value)) return true;
    if (graph != Graph::None && (value.op != Op::Rearm || facts.of(value).size == Size::Large)) may_have_graph = true;
    if (cut == nullptr && facts.comes_from_network(value)) cut = &value;
    return false;
  });
  return may_have_graph ? nullptr : cut;
}

void check(const Facts& facts, Reporter& out) {
  for (const Backward& backward : facts.backwards()) {
    if (!backward.fills_gradients || backward.roots.size() != 1 || backward.place.node->kind != Syntax::Call) continue;
    const Value* cut = where_cut(facts, *backward.roots[0]);
    // One path with autograd off is enough only when the backward is certain to be on it.
    if (cut == nullptr || !implies(cut->place.guard, backward.place.guard)) continue;
    const bool is_rearmed = facts.of(*backward.roots[0]).graph != Graph::None;
    out.report(backward.place, expression_at(backward.place), Severity::Error, "backward is called on a value that is cut off from the model")
        .note(expression_at(cut->place), cut->link == Link::Cut ? "the graph is cut here" : "this runs with autograd off")
        .costs(is_rearmed ? "it runs, but no gradient reaches the weights and nothing is learned" : "it raises an error")
        .instead("call backward on the attached loss, and convert only the copy that you log");
  }
}

}  // namespace

extern const Check backward_on_detached{.summary = "Backward runs on a detached value", .severity = Severity::Error, .run = check};

}  // namespace torchleak::rules
