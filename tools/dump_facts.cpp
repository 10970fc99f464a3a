// Prints what the analysis saw in one file's run, to find out why a rule fires or stays silent.
#include <iostream>

#include "engine/workspace.hpp"
#include "flow/interpret.hpp"
#include "project/discovery.hpp"
#include "project/parallel.hpp"

namespace torchleak {
namespace {

std::string where(const Place& place) {
  std::string text;
  for (const Place& level : call_stack(place)) {
    text += (text.empty() ? "" : " < ") + level.file().path().filename().string() + ":" +
            std::to_string(level.file().source().position(level.node->span.begin).line);
  }
  return text;
}

void print_flags(std::initializer_list<std::pair<bool, const char*>> flags) {
  for (const auto& [is_set, name] : flags) {
    if (is_set) std::cout << ", " << name;
  }
  std::cout << '\n';
}

void print(const Trace& trace, const Facts& facts) {
  for (const Pass& pass : facts.passes()) {
    std::cout << "forward " << where(pass.forward->place) << ": "
              << facts.describe(*pass.forward->module, pass.forward->place);
    print_flags({{pass.builds_graph, "builds a graph"},
                 {pass.backward != nullptr, "differentiated"},
                 {pass.makes_target, "makes a target"},
                 {pass.is_handed_on, "handed on"},
                 {pass.is_shown, "shown"},
                 {pass.is_read, "read"},
                 {pass.is_scored, "scored"}});
  }
  for (const Retention& retention : facts.retentions()) {
    std::cout << "retention " << where(retention.write->place) << ":";
    for (const Value* value : retention.added) {
      const Value* origin = facts.of(*value).origin;
      std::cout << " [" << facts.describe(*value, retention.write->place)
                << (origin != nullptr ? " from " + where(origin->place) : "") << "]";
    }
    print_flags({{retention.is_needed, "needed"},
                 {retention.needless_graph != nullptr, "needless"},
                 {facts.reads_batches(*retention.loop), "over batches"}});
  }
  for (const Backward& backward : trace.backwards) std::cout << "backward " << where(backward.place) << '\n';
  for (const Escape& escape : trace.escapes) std::cout << "escape " << where(escape.place) << '\n';
  for (const Reveal& reveal : trace.reveals)
    std::cout << "reveal " << where(reveal.place) << ": " << facts.describe(*reveal.value, reveal.place)
              << '\n';
}

void dump(const std::filesystem::path& path) {
  Project project(find_project_root(path.parent_path()).value_or(path.parent_path()));
  for (const std::filesystem::path& member : list_python_files(project.root(), 1).files) project.add(member);
  const auto trace = interpret(project, project.add(path), Models::builtin());
  const Mentions mentions(project);
  print(*trace, Facts(*trace, mentions));
}

}  // namespace
}  // namespace torchleak

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: dump-facts FILE\n";
    return 2;
  }
  torchleak::parallel_for(1, 1, [&](std::size_t) { torchleak::dump(torchleak::normal_path(argv[1])); });
  return 0;
}
