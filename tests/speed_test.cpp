#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "cli/progress_line.hpp"
#include "facts/effort.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

TEST(Skipping, LosesNoFindingOfAnyCase) {
  Sources all;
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

/// What a project gives with skipping, which must be what it gives without.
std::vector<std::string> screened(const Sources& sources) {
  const Sandbox sandbox(sources);
  EXPECT_EQ(run({"--output-format=json"}).out, run({"--output-format=json", "--no-skip"}).out);
  return reported();
}

using Found = std::vector<std::string>;

const std::string kScore =
    "def score(net, batches):\n"
    "    net.eval()\n"
    "    for x, y in batches:\n"
    "        print(net(x).argmax(1).eq(y).sum().item())\n";

TEST(Skipping, FollowsCallsThroughAliasesAndStarImports) {
  const std::string step =
      "def step(net, x, opt):\n    loss = net(x).sum()\n    opt.zero_grad()\n"
      "    loss.backward()\n    opt.step()\n    return loss\n";
  const std::string loop =
      "def fit(a, b, c):\n    total = 0\n    for x in b:\n        total += go(a, x, c)\n";
  for (const char* import : {"from lib import step as go\n\n", "from lib.api import *\n\n",
                             "import lib.steps as s\ngo = s.step\n"}) {
    EXPECT_EQ(screened({{"lib/__init__.py", "from .steps import *\n"},
                        {"lib/api.py", "from . import step as go\n"},
                        {"lib/steps.py", step},
                        {"fit.py", import + loop}}),
              Found{"fit.py:6:TL101"})
        << import;
  }
}

TEST(Skipping, ACallerThatLeavesAnOptionOffRemovesNothing) {
  const std::string fit =
      "def fit(net, batches, opt, keeps):\n    kept = []\n    for x in tqdm(batches):\n"
      "        out = net(x)\n        if keeps:\n            kept.append(out.detach().cuda())\n"
      "    return list(net.parameters())\n";
  EXPECT_EQ(screened({{"fit.py", fit}}), (Found{"fit.py:4:TL303", "fit.py:6:TL201"}));
  const std::string caller = "from fit import fit\ndef use(a, b):\n    fit(a, b, None, False)\n";
  const Found found = screened({{"fit.py", fit}, {"use.py", caller}});
  EXPECT_EQ(std::ranges::count(found, "fit.py:6:TL201"), 1);
}

TEST(Skipping, FindsAFunctionThatOnlyAScriptDefines) {
  const std::string guarded = "if __name__ == '__main__':\n    " + replaced(kScore, "\n ", "\n     ");
  EXPECT_EQ(screened({{"score.py", guarded}}), Found{"score.py:5:TL303"});
}

TEST(Skipping, StillNamesASyntaxErrorInCodeThatCannotMatter) {
  const Sandbox sandbox(Sources{{"a.py", "def f(a):\n    b = = 1\n"}});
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
