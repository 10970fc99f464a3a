// Each `def` in fixtures/summaries/ ends in a comment that lists what the function may do.
#include <gtest/gtest.h>

#include "index/index.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

std::string acts_in_words(Acts acts) {
  using enum Act;
  std::string words;
  for (const auto& [act, word] : {std::pair(Differentiates, "differentiates"),
                                  {Steps, "steps"},
                                  {Clears, "clears"},
                                  {SwitchesMode, "switches-mode"},
                                  {SwitchesGrad, "switches-grad"},
                                  {Freezes, "freezes"},
                                  {Hooks, "hooks"},
                                  {Plots, "plots"},
                                  {Loads, "loads"},
                                  {Moves, "moves"},
                                  {Stores, "stores"},
                                  {ChangesArgument, "changes-argument"},
                                  {Empties, "empties"}}) {
    if (acts.has(act)) words.append(words.empty() ? "" : " ").append(word);
  }
  return words.empty() ? "nothing" : words;
}

TEST(Summaries, MatchTheComments) {
  constexpr std::string_view kMark = "# may: ";
  const Sandbox sandbox(read_case(source_dir() / "fixtures/summaries"));
  Project project(std::filesystem::current_path());
  const std::array files{&project.add(project.root() / "steps.py"),
                         &project.add(project.root() / "callers.py")};
  const Index index(project, Models::builtin());
  for (const File* file : files) {
    ASSERT_FALSE(index.definitions(*file).functions.empty());
    for (const auto& [function, owner] : index.definitions(*file).functions) {
      const std::string_view line = file->source().text(file->source().line_at(function->span.begin));
      ASSERT_TRUE(contains(line, kMark)) << line;
      EXPECT_EQ(acts_in_words(index.acts_of({file, function})), line.substr(line.find(kMark) + kMark.size()))
          << line;
    }
  }
}

}  // namespace
}  // namespace torchleak
