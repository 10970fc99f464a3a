// Each `reveal(x)  # revealed: ...` in fixtures/reveal/ states what the interpreter knows about x.
#include <gtest/gtest.h>

#include "facts/facts.hpp"
#include "flow/interpret.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

TEST(Reveal, MatchesTheComments) {
  constexpr std::string_view kMark = "# revealed: ";
  for (const auto& entry : std::filesystem::directory_iterator(source_dir() / "fixtures/reveal")) {
    Project project(entry.path().parent_path());
    const File& file = project.add(entry.path());
    const Index index(project, Models::builtin());
    const auto trace = interpret(index, file);
    const Facts facts(*trace);
    std::map<std::uint32_t, std::string> revealed;
    for (const Reveal& reveal : trace->reveals) {
      revealed[file.source().position(reveal.place.node->span.begin).line] =
          facts.describe(*reveal.value, reveal.place);
    }
    std::uint32_t number = 0;
    for (const std::string_view line : split(file.source().text(), '\n')) {
      ++number;
      if (!contains(line, kMark)) continue;
      EXPECT_EQ(revealed[number], line.substr(line.find(kMark) + kMark.size()))
          << entry.path().string() << ":" << number;
    }
    EXPECT_FALSE(revealed.empty()) << entry.path();
  }
}

}  // namespace
}  // namespace torchleak
