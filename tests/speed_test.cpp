#include <gtest/gtest.h>

#include <sstream>

#include "cli/progress_line.hpp"
#include "facts/effort.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

/// Large enough for skipping to start, and of no interest to any rule.
std::string padding() {
  std::string text;
  for (int i = 0; text.size() < 250'000; ++i)
    text += "def pad" + std::to_string(i) + "(a):\n    return a + 1\n";
  return text;
}

TEST(Skipping, LosesNoFindingOfAnyCase) {
  Sources all{{"padding.py", padding()}};
  int number = 0;
  for (const std::filesystem::path& path : case_paths()) {
    const std::string folder = "case" + std::to_string(++number) + "/";
    for (const auto& [name, text] : read_case(path)) all[folder + name] = text;
  }
  const Sandbox sandbox(all);
  const std::vector<std::string> everything = reported({"--select", "ALL", "--no-skip", "--jobs", "1"});
  EXPECT_GT(everything.size(), 100U);
  std::vector<std::string> lost;
  const std::vector<std::string> skipping = reported({"--select", "ALL", "--jobs", "3"});
  std::ranges::copy_if(everything, std::back_inserter(lost), [&](const std::string& one) {
    return std::ranges::find(skipping, one) == skipping.end();
  });
  EXPECT_EQ(lost, std::vector<std::string>());
  EXPECT_EQ(skipping, everything);
}

TEST(Skipping, StillNamesASyntaxErrorInCodeThatCannotMatter) {
  const Sandbox sandbox({{"padding.py", padding()}, {"a.py", "def f(a):\n    b = = 1\n"}});
  EXPECT_NE(run({}).err.find("a.py"), std::string::npos);
}

TEST(Effort, EndsAtItsBoundAndNowhereElse) {
  {
    const Effort effort(3);
    Effort::spend(3);
    EXPECT_THROW(Effort::spend(), Effort::Exhausted);
  }
  EXPECT_NO_THROW(Effort::spend());
}

TEST(Progress, IsSilentInAShortRun) {
  std::ostringstream terminal;
  ProgressLine line(terminal, std::chrono::hours(1));
  line.show(1, 2);
  line.clear();
  EXPECT_EQ(terminal.str(), "");
}

TEST(Progress, CountsFilesAndLeavesNothingBehind) {
  std::ostringstream terminal;
  ProgressLine line(terminal, std::chrono::seconds(0));
  line.show(1, 2);
  line.clear();
  EXPECT_EQ(terminal.str(), "\r\x1b[KChecking 1 of 2 files\r\x1b[K");
}

}  // namespace
}  // namespace torchleak
