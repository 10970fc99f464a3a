#pragma once

#include <optional>

#include "engine/finding.hpp"
#include "facts/facts.hpp"

namespace torchleak {

/// Cuts the graph off what a statement stores with `.detach()`, which keeps its type.
std::optional<Fix> cut_stored_graph(const Retention& retention);

/// The same with `.item()`. It changes the type, so it is never safe.
std::optional<Fix> store_as_number(const Facts& facts, const Retention& retention);

/// Detaches carried state once the step is done with it.
std::optional<Fix> detach_between_steps(const Facts& facts, const Retention& state);

/// Moves what the statement at `place` stores to the host.
std::optional<Fix> move_stored_to_host(const Facts& facts, const Place& place);

}  // namespace torchleak
