#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

bool is_always_true(const Value* flag, const Place& place) {
  if (flag == nullptr || place.node->kind != Syntax::Call) return false;
  // A flag that comes from a parameter or a setting is the caller's choice.
  return std::ranges::any_of(place.node->children,
                             [](const Node* argument) {
                               return argument->kind == Syntax::True || (argument->kind == Syntax::Keyword &&
                                                                         (*argument)[0].kind == Syntax::True);
                             }) &&
         truth(*flag, nullptr) == true;
}

/// Second-order optimizers differentiate the gradients, and the libraries that have them are unknown to us.
bool may_need_second_order(const Facts& facts, const Backward& backward) {
  const auto step = std::ranges::find_if(facts.events(Effect::Step), [&](const Event& event) {
    return can_follow(backward.place, event.place);
  });
  if (step == facts.events(Effect::Step).end())
    return !facts.gradients.touches_gradients(backward.place.time, kNever) ||
           facts.of(*backward.loss).is_handed_on;
  const Value& optimizer = step->subject->identity();
  return optimizer.kind != Kind::Object || optimizer.base != nullptr;
}

/// The graph of a formula, with no layer in it, is too small to matter.
bool has_activations(const Facts& facts, const Backward& backward) {
  bool found = false;
  walk_inputs(backward.roots, [&](const Value& value) {
    found = found || (facts.of(value).graph == Graph::Attached && facts.of(value).size == Size::Large);
    return !found && passes_gradients(value);
  });
  return found;
}

std::optional<Fix> without(std::string_view flag, const Place& place) {
  const Node* argument = keyword_of(*place.node, flag);
  if (argument == nullptr) return std::nullopt;
  return Editor(place.file())
      .remove_argument(*place.node, *argument)
      .fix(Safety::Unsafe, "remove " + in_ticks(std::string(flag)));
}

void find_needless_retain_graph(const Facts& facts, Reporter& out) {
  std::set<std::uint64_t> in_doubt;
  for (const Backward& backward : facts.backwards()) {
    if (!backward.fills_gradients || backward.roots.empty() ||
        facts.of(*backward.roots[0]).graph != Graph::Attached)
      continue;
    const Site site = expression_at(backward.place);
    if (is_always_true(backward.create_graph, backward.place)) {
      if (may_need_second_order(facts, backward) &&
          out.excuses(backward.place, "the gradients may be differentiated in turn"))
        continue;
      out.report(backward.place, site, Severity::Warning,
                 "`backward(create_graph=True)` ties each parameter's gradient to the graph")
          .costs("the graph outlives the step in a cycle that only resetting `.grad` breaks")
          .instead(
              "drop the flag; to differentiate a gradient, take it with `torch.autograd.grad(..., "
              "create_graph=True)`")
          .offers(without("create_graph", backward.place));
    } else if (is_always_true(backward.retain_graph, backward.place)) {
      // One call that needs the flag is enough to keep it.
      const Answer needed = facts.gradients.graph_is_needed_again(backward);
      if (needed == Answer::Yes) out.acquit(site);
      if (needed != Answer::No) in_doubt.insert(backward.place.path());
      if (in_doubt.contains(backward.place.path()) &&
          out.excuses(backward.place, "a later backward may use the same graph"))
        continue;
      const Loop* loop = loop_around(backward.place);
      Finding& finding =
          out.report(backward.place, site,
                     loop != nullptr && has_activations(facts, backward) ? Severity::Warning : Severity::Note,
                     "`retain_graph=True` keeps activations that no later backward uses");
      if (loop != nullptr) note_loop(finding, *loop, backward.place);
      finding.costs("a higher peak: they live until the loss is replaced, which is after the next forward")
          .instead("remove `retain_graph=True`")
          .offers(without("retain_graph", backward.place));
    }
  }
}

}  // namespace

extern const Check needless_retain_graph{.summary = "A backward keeps a graph that nothing uses again",
                                         .run = find_needless_retain_graph};

}  // namespace torchleak::rules
