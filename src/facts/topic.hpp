#pragma once

#include "facts/excuse.hpp"
#include "facts/graphs.hpp"
#include "facts/site.hpp"
#include "index/program.hpp"

namespace torchleak {

enum class Answer : std::uint8_t { No, Unknown, Yes };

/// What every group of questions starts from: one file's run, with its graphs solved.
class Topic {
 public:
  Topic(const Trace& trace, const Graphs& graphs, Program& program)
      : trace_(trace), graphs_(graphs), program_(program) {}

  const Index& index() const { return *trace_.index; }
  const std::vector<Event>& events(Effect effect) const { return trace_.events(effect); }
  const GraphState& of(const Value& value) const { return graphs_.of(value); }

 protected:
  const Trace& trace_;
  const Graphs& graphs_;
  Program& program_;
};

}  // namespace torchleak
