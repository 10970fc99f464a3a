#include <algorithm>

#include "engine/editor.hpp"
#include "engine/rule.hpp"
#include "syntax/walk.hpp"

namespace torchleak::rules {
namespace {

std::optional<Fix> iterate_anew(const Place& place) {
  const Node& call = *place.node;
  if (call.kind != Syntax::Call || call.children.size() != 2) return std::nullopt;
  Editor editor(place.file());
  const std::string itertools =
      call[0].kind == Syntax::Attribute ? editor.text(call[0][0]) : editor.imported("itertools", call);
  return editor.replace(call[0].span, itertools + ".chain.from_iterable(" + itertools + ".repeat")
      .append(call, ")")
      .fix(Safety::Unsafe, "run through the loader anew each time");
}

void find_cycled_loader(const Facts& facts, Reporter& out) {
  for (const Event& cycle : facts.events(Effect::Cycle)) {
    const auto is_loader = [](const Value* value) { return value->has(Mark::Loader); };
    if (cycle.subject == nullptr) continue;
    const bool zips_a_loader =
        cycle.subject->kind == Kind::Adapter && std::ranges::any_of(cycle.subject->inputs, is_loader);
    if (!zips_a_loader && std::ranges::none_of(alternatives(*cycle.subject), is_loader)) continue;
    out.report(cycle.place, expression_at(cycle.place), Severity::Warning,
               "`itertools.cycle` keeps every batch of the loader in order to replay it")
        .costs(
            "memory grows to the size of the data set, and later epochs are not shuffled or augmented anew")
        .instead("use a generator: `while True: yield from loader`")
        // An iterator over the loader, such as `zip` gives, can be run through only once.
        .offers(zips_a_loader || holds_call(*cycle.place.node, {"iter"}) ? std::nullopt
                                                                         : iterate_anew(cycle.place));
  }
}

}  // namespace

extern const Check cycled_loader{.summary = "itertools.cycle keeps every batch of a DataLoader",
                                 .run = find_cycled_loader};

}  // namespace torchleak::rules
