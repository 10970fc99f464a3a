#include <algorithm>

#include "engine/editor.hpp"
#include "engine/rule.hpp"
#include "syntax/walk.hpp"

namespace torchleak::rules {
namespace {

/// A detached tensor shares the output's storage, and does not refer to the context.
std::optional<Fix> store_detached(const Place& place) {
  const Node& statement = *place.statement;
  if (statement.kind != Syntax::Assign || statement.children.size() != 2 || statement[0].kind != Syntax::Name)
    return std::nullopt;
  return Editor(place.file())
      .append(statement[0], ".detach()")
      .fix(Safety::Unsafe, "store a detached view of it");
}

bool is_marked_non_differentiable(const Facts& facts, const Value& output, const Place& place) {
  const auto is_output = [&](const Node* argument) {
    return std::ranges::count(facts.expressions.values_of(*argument), &output) > 0;
  };
  const auto marks_it = [&](const Node& node) {
    return node.kind == Syntax::Call && node[0].text == "mark_non_differentiable" &&
           std::ranges::any_of(node.children.subspan(1), is_output);
  };
  return place.context->function != nullptr &&
         holds_any(place.file().tree().body(*place.context->function), marks_it);
}

void find_tensor_on_ctx(const Facts& facts, Reporter& out) {
  for (const Event& returned : facts.events(Effect::FunctionOutput)) {
    const Value& output = *returned.detail;
    // An input that is handed back becomes a new tensor, and a number holds no graph.
    if (!output.is_data() || output.op == Op::Parameter) continue;
    for (const Write& write : facts.writes()) {
      if (write.cell->owner != returned.subject || std::ranges::find(write.data, &output) == write.data.end())
        continue;
      if (out.excuses(write.place, is_marked_non_differentiable(facts, output, write.place)
                                       ? "the output has no graph"
                                       : Resets::taken_back_by_backward(write)))
        continue;
      out.report(write.place, statement_at(write.place), Severity::Warning,
                 "the function's output is stored on its context, which the output refers to in turn")
          .costs(
              "a reference cycle: without a backward, each call's tensor lives until the garbage collector "
              "runs")
          .instead("pass it to `save_for_backward`, and read it from `saved_tensors` in `backward`")
          .offers(write.value == &output ? store_detached(write.place) : std::nullopt);
    }
  }
}

}  // namespace

extern const Check tensor_on_ctx{.summary = "An autograd Function stores its output on ctx",
                                 .run = find_tensor_on_ctx};

}  // namespace torchleak::rules
