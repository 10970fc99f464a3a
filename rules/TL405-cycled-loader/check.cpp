#include <algorithm>

#include "engine/rule.hpp"

namespace torchleak::rules {
namespace {

void check(const Facts& facts, Reporter& out) {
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
        .instead("use a generator: `while True: yield from loader`");
  }
}

}  // namespace

extern const Check cycled_loader{.summary = "itertools.cycle keeps every batch of a DataLoader",
                                 .run = check};

}  // namespace torchleak::rules
