#include <algorithm>

#include "engine/editor.hpp"
#include "engine/rule.hpp"
#include "source/text.hpp"

namespace torchleak::rules {
namespace {

/// `detach()`, `item()` and their kin on something attached, or a network run with autograd off.
bool cuts_a_graph(const Facts& facts, const Value& value) {
  if (value.link != Link::Cut) return !passes_gradients(value) && facts.forwards.comes_from_network(value);
  const bool is_conversion =
      value.model != nullptr && value.model->graph == Link::Cut && value.model->size == SizeRule::Same;
  return is_conversion && !value.inputs.empty() && facts.of(*value.inputs[0]).graph != Graph::None &&
         facts.forwards.comes_from_network(value);
}

/// Where a network's graph was lost on the way to `loss`; null unless every way was cut.
const Value* where_cut(const Facts& facts, const Value& loss) {
  const Value* cut = nullptr;
  bool may_have_graph = false;
  walk_inputs(loss, [&](const Value& value) {
    // Only a re-armed loss is a fault. An input that asks for gradients is how saliency is computed.
    const bool is_rearmed_loss =
        value.op == Op::Rearm && !value.inputs.empty() &&
        (facts.of(value).size == Size::Scalar || value.inputs[0]->kind == Kind::Plain) &&
        facts.forwards.comes_from_network(value);
    const bool is_leaf = facts.of(value).graph == Graph::Leaf && value.op != Op::Mutation && !is_rearmed_loss;
    if (!is_leaf && cuts_a_graph(facts, value)) {
      cut = &value;
    } else if (is_leaf || value.op == Op::Call ||
               (value.op == Op::Layer && !value.base->has(Mark::Criterion)) || value.kind == Kind::Choice) {
      may_have_graph = true;
    } else if (value.kind == Kind::Unknown && value.op != Op::Mutation && value.op != Op::Move) {
      may_have_graph = may_have_graph || facts.forwards.comes_from_network(value) ||
                       (value.op != Op::Element && value.op != Op::Item) || value.base == nullptr ||
                       value.base->has(Mark::List);
    } else {
      const bool is_arithmetic = value.kind == Kind::Plain && value.model == nullptr && !value.text.empty();
      return !may_have_graph && (passes_gradients(value) || is_rearmed_loss || is_arithmetic ||
                                 (value.model != nullptr && value.model->graph == Link::Cut &&
                                  value.model->size == SizeRule::Same));
    }
    return false;
  });
  return may_have_graph ? nullptr : cut;
}

/// Only a cut that makes the loss itself. One further back may be meant for the value's other uses.
std::optional<Fix> remove_cut(const Backward& call, const Value& value) {
  const Place& backward = call.place;
  const Node& cut = *value.place.node;
  if (call.loss != &value || &value.place.file() != &backward.file() || cut.children.empty())
    return std::nullopt;
  const Node& member = cut.kind == Syntax::Call ? cut[0] : cut;
  if (member.kind != Syntax::Attribute || !is_one_of(member.text, {"item", "detach", "data"}))
    return std::nullopt;
  const auto dot =
      static_cast<std::uint32_t>(backward.file().tree().outline().masked.rfind('.', member.span.end - 1));
  return Editor(backward.file())
      .replace({dot, cut.span.end}, "")
      .fix(Safety::Unsafe, "call backward on the attached loss");
}

/// A backward that works throughout one run is right for that caller, whatever another one hands it.
void acquit_working_calls(const Facts& facts, Reporter& out) {
  std::map<std::pair<const Entry*, Site>, bool> always_works;
  for (const Backward& backward : facts.backwards()) {
    if (backward.roots.size() != 1 || backward.place.node->kind != Syntax::Call) continue;
    bool& works =
        always_works.try_emplace({backward.place.context->entry, expression_at(backward.place)}, true)
            .first->second;
    const GraphState& loss = facts.of(*backward.roots[0]);
    works = works && loss.graph == Graph::Attached && loss.origin != backward.roots[0] &&
            where_cut(facts, *backward.roots[0]) == nullptr;
  }
  for (const auto& [call, works] : always_works) {
    if (works) out.acquit(call.second);
  }
}

void find_backward_on_detached(const Facts& facts, Reporter& out) {
  acquit_working_calls(facts, out);
  for (const Backward& backward : facts.backwards()) {
    if (!backward.fills_gradients || backward.roots.size() != 1 || backward.place.node->kind != Syntax::Call)
      continue;
    const Value* cut = where_cut(facts, *backward.roots[0]);
    // One path with autograd off is enough only when the backward is certain to be on it.
    if (cut == nullptr || !implies(cut->place.guard, backward.place.guard)) continue;
    const bool is_rearmed = facts.of(*backward.roots[0]).graph != Graph::None;
    Finding& finding = out.report(backward.place, expression_at(backward.place), Severity::Error,
                                  "backward is called on a value that is cut off from the model");
    // The caller that made the cut is the one to blame, if this line has to stay.
    if (const Place caller = in_common_frame(backward.place, cut->place); caller.node != backward.place.node)
      finding.callers.push_back(expression_at(caller));
    finding
        .note(expression_at(cut->place),
              cut->link == Link::Cut ? "the graph is cut here" : "this runs with autograd off")
        .costs(is_rearmed ? "it runs, but no gradient reaches the weights and nothing is learned"
                          : "it raises an error")
        .instead("call backward on the attached loss, and convert only the copy that you log")
        .offers(remove_cut(backward, *cut));
  }
}

}  // namespace

extern const Check backward_on_detached{.summary = "Backward runs on a detached value",
                                        .severity = Severity::Error,
                                        .run = find_backward_on_detached};

}  // namespace torchleak::rules
