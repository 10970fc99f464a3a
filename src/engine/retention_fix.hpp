#pragma once

#include <optional>

#include "engine/finding.hpp"
#include "facts/facts.hpp"

namespace torchleak {

/// Cuts the graph off what a statement stores: with `.item()` where a number will do, else `.detach()`.
std::optional<Fix> cut_stored_graph(const Facts& facts, const Retention& retention);

/// Detaches carried state once the step is done with it.
std::optional<Fix> detach_between_steps(const Facts& facts, const Retention& state);

/// Moves what the statement at `place` stores to the host.
std::optional<Fix> move_stored_to_host(const Facts& facts, const Place& place);

}  // namespace torchleak
