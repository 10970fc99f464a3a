#include <algorithm>

#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

/// Whoever chooses `spawn` has done so to make CUDA work there, and pays only for the contexts.
bool spawns_workers(const Facts& facts) {
  return std::ranges::any_of(facts.events(Effect::StartMethod), [](const Event& choice) {
    return choice.subject != nullptr && choice.subject->text != "fork";
  });
}

void find_cuda_in_dataset(const Facts& facts, Reporter& out) {
  const Loop* reported = nullptr;
  for (const Event& transfer : facts.events(Effect::Transfer)) {
    const Loop* loop = driver_around(transfer.place);
    const Answer workers = loop != nullptr ? facts.datasets.has_workers(*loop) : Answer::No;
    // A device from a setting may be the host, and that is likely when the loader has workers.
    if (workers == Answer::No || transfer.subject->device != Device::Gpu) continue;
    // What follows the first move only stays on the same device.
    if (std::exchange(reported, loop) == loop) continue;
    // Whoever writes CUDA code in a data set has usually given its loader no workers.
    Finding& finding =
        out.report(transfer.place, statement_at(transfer.place),
                   spawns_workers(facts)       ? Severity::Note
                   : workers == Answer::Yes    ? Severity::Error
                   : loop->iterable != nullptr ? Severity::Warning
                                               : Severity::Note,
                   std::string("this makes a CUDA tensor in code that ") +
                       (workers == Answer::Yes ? "runs" : "may run") + " in the loader's workers");
    if (loop->iterable != nullptr) finding.note(expression_at(loop->place), "the loader is made here");
    finding.costs("a forked worker fails to start CUDA, and a spawned one holds its own context on the GPU")
        .instead("return host tensors, and move each batch in the training loop");
  }
}

}  // namespace

extern const Check cuda_in_dataset{.summary = "A loader's workers make CUDA tensors",
                                   .severity = Severity::Error,
                                   .run = find_cuda_in_dataset};

}  // namespace torchleak::rules
