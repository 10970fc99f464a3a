#pragma once

#include <optional>
#include <vector>

#include "facts/expressions.hpp"
#include "facts/forwards.hpp"
#include "facts/loops.hpp"
#include "facts/modes.hpp"
#include "facts/resets.hpp"
#include "facts/retention.hpp"

namespace torchleak {

/// What loops keep from pass to pass, and whether its graph is of any use.
class Retentions : Topic {
 public:
  Retentions(const Topic& run, const Modes& modes, const Forwards& forwards, const Loops& loops,
             const Expressions& expressions, const Resets& resets)
      : Topic(run),
        modes_(modes),
        forwards_(forwards),
        loops_(loops),
        expressions_(expressions),
        resets_(resets) {
    find_retentions();
    follow_stored_graphs();
  }

  const std::vector<Retention>& all() const { return retentions_; }
  /// The stores that were passed over because their holder stays small.
  const std::vector<std::pair<Place, Excuse>>& bounded_stores() const { return bounded_stores_; }

 private:
  void find_retentions();
  void drop_stored_totals();
  void follow_stored_graphs();
  std::optional<Retention> classify(const Carry& carry);
  const Write* filled_later(const Write& store, Time until) const;
  std::optional<Retention> as_chain(const Carry& carry) const;
  void judge_graph(Retention& retention, const Values& earlier) const;
  Excuse excuse_for_graph(Retention& retention, const Value& fresh, const Values& earlier) const;
  Excuse excuse_for_live_graph(Retention& retention, const Value& fresh, bool is_handed_on,
                               bool is_shown) const;
  bool is_only_returned(const Retention& sum) const;
  static Excuse bound_on(const Carry& carry);

  const Modes& modes_;
  const Forwards& forwards_;
  const Loops& loops_;
  const Expressions& expressions_;
  const Resets& resets_;
  mutable Lineage lineage_{trace_, graphs_};
  std::vector<Retention> retentions_;
  std::vector<std::pair<Place, Excuse>> bounded_stores_;
};

}  // namespace torchleak
