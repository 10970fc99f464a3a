#include <gtest/gtest.h>

#include "source/source_file.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

using Places = std::vector<std::string>;

std::string with_comment(const std::string& comment) {
  return replaced(kLeak, "+= loss", "+= loss  " + comment);
}

std::size_t findings_in(const std::string& code) {
  const Sandbox sandbox(Sources{{"a.py", code}});
  return reported().size();
}

TEST(Suppression, EachFormHidesItsFinding) {
  for (const char* comment :
       {"# torchleak: ignore[TL102, TL101]", "#torchleak:ignore[accumulated-graph] it is short",
        "# torchleak: ignore", "# type: ignore  # torchleak: ignore[TL1]", "# noqa: E501, TL101",
        "# NOQA:tl101"})
    EXPECT_EQ(findings_in(with_comment(comment)), 0U) << comment;
  EXPECT_EQ(findings_in("# torchleak: ignore-file\n" + kLeak), 0U);
  EXPECT_EQ(findings_in(kLeak + "# torchleak: ignore-file[TL101]\n"), 0U);
  EXPECT_EQ(findings_in(replaced(kLeak, "    total", "    # torchleak: ignore[TL101]\n    total")), 0U);
  EXPECT_EQ(findings_in(replaced(kLeak, "+= loss", "+= (\n        loss\n    )  # noqa: TL101")), 0U);
}

TEST(Suppression, NothingElseDoes) {
  for (const char* comment : {"# torchleak: ignore[TL102]", "# noqa", "# noqa: TL1010",
                              "# torchleak: ignore TL102", "; '# torchleak: ignore'"})
    EXPECT_EQ(findings_in(with_comment(comment)), 1U) << comment;
  EXPECT_EQ(findings_in("# torchleak: ignore-file[TL3]\n" + kLeak), 1U);
  EXPECT_EQ(findings_in(replaced(kLeak, "step()", "step()  # torchleak: ignore")), 1U);
  EXPECT_EQ(findings_in(replaced(kLeak, "loader:", "loader:  # torchleak: ignore")), 1U);
}

TEST(Suppression, AMisspeltOneIsPointedOut) {
  const Sandbox sandbox(Sources{{"a.py", with_comment("# torchleak: ignore[acumulated-graph]")},
                                {"b.py", with_comment("# torchleak: ingore")}});
  const Outcome outcome = run({});
  EXPECT_TRUE(
      contains(outcome.err, "a.py:6: unknown rule 'acumulated-graph'; did you mean 'accumulated-graph'?"));
  EXPECT_TRUE(contains(outcome.err, "b.py:6: unknown directive 'ingore'; did you mean 'ignore'?"));
  EXPECT_EQ(reported().size(), 2U);
}

TEST(Suppression, UnusedOnesAreReportedOnRequestAndRemoved) {
  const std::string others = "y = 2  # noqa: TL101\nz = 3  # torchleak: ignore[TL501]\n";
  const Sandbox sandbox(Sources{
      {"a.py", with_comment("# torchleak: ignore[TL102, TL101]") + "x = 1  # torchleak: ignore\n" + others}});
  EXPECT_EQ(reported({"--select=ALL"}), Places{});
  EXPECT_EQ(reported({"--report-unused-suppressions"}), (Places{"a.py:6:TL001", "a.py:7:TL001"}));
  EXPECT_EQ(run({"--report-unused-suppressions", "--fix"}).status, 0);
  EXPECT_EQ(read_file("a.py"), with_comment("# torchleak: ignore[TL101]") + "x = 1\n" + others);
}

}  // namespace
}  // namespace torchleak
