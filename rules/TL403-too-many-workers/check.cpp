#include "engine/rule.hpp"

namespace torchleak::rules {
namespace {

constexpr long kMostWorkers = 32;

void check(const Facts& facts, Reporter& out) {
  for (const Event& loader : facts.events(Effect::Loader)) {
    const long workers = loader.detail->as_integer().value_or(0);
    if (workers <= kMostWorkers) continue;
    out.report(loader.place, expression_at(loader.place), Severity::Note,
               "this loader starts " + std::to_string(workers) + " worker processes")
        .costs("a fixed amount of host memory for each worker and its prefetched batches; it does not grow")
        .instead("use as many as keep the GPU busy, and no more than there are cores");
  }
}

}  // namespace

extern const Check too_many_workers{
    .summary = "A DataLoader has very many workers", .severity = Severity::Note, .run = check};

}  // namespace torchleak::rules
