// What the user is told about code that gave no finding.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

const std::string kHandsOver =
    "import ourlib\n"
    "def fit(net, batches, optimizer):\n"
    "    for x in batches:\n"
    "        loss = net(x).sum()\n"
    "        loss.backward()\n"
    "        optimizer.step()\n"
    "        ourlib.finish(loss, optimizer)\n";

TEST(Why, NamesThePremiseAndThePlaceThatDecidedIt) {
  const Sandbox sandbox(Sources{{"a.py", kHandsOver}});
  const Outcome outcome = run({"--why", "a.py:5"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.out, "it runs in the loop at line 3, which trains")) << outcome.out;
  EXPECT_TRUE(
      contains(outcome.out, "no TL301: `ourlib.finish(loss, optimizer)` at line 7 may clear the gradients"));
}

TEST(Why, ShowsAFindingAndExplainsLinesThatDidNotRun) {
  const Sandbox sandbox(Sources{{"a.py", kLeak + "\ndef add(a, b):\n    return a + b\n"}});
  EXPECT_TRUE(run({"--why", "a.py:6"}).out.starts_with("warning[TL101]"));
  EXPECT_TRUE(contains(run({"--why", "a.py:7"}).out, "There is no code on this line."));
  EXPECT_TRUE(contains(run({"--why", "a.py:9"}).out, "This code was not run"));
  EXPECT_EQ(run({"--why", "a.py"}).status, 2);
}

TEST(LoopCounts, TellFollowedLoopsFromThoseHandedToUnreadCode) {
  const Sandbox sandbox(Sources{{"a.py", kLeak},
                                {"b.py",
                                 "import ourlib\nimport torch\nfor x in torch.utils.data.DataLoader(data):\n "
                                 "   ourlib.train_on(net, x)\n"}});
  EXPECT_TRUE(contains(run({}).out, "Followed 2 training or evaluation loops, 1 only in part (--verbose)."));
  const std::string listed = run({"--verbose"}).out;
  EXPECT_TRUE(contains(listed, "a.py:1:1: loop followed\n")) << listed;
  EXPECT_TRUE(contains(listed, "b.py:3:1: loop partly understood: `ourlib.train_on(net, x)` at line 4"));
  const auto loops = nlohmann::json::parse(run({"--output-format=json"}).out).at("loops");
  EXPECT_EQ(loops.at("followed"), 2);
  EXPECT_EQ(loops.at("partly_understood").at(0).at("path"), "b.py");
}

TEST(Imports, ABrokenFileIsNamedWhenOnlyItsImporterIsChecked) {
  const Sandbox sandbox({{"a.py", "from helpers import score\n" + kLeak + "    score(net)\n"},
                         {"helpers.py", "def score(net):\n    b = = 1\n"}});
  EXPECT_TRUE(contains(run({"a.py"}).err, "helpers.py is imported, but could not be read in full"));
}

TEST(Imports, ARingOfStarImportsEnds) {
  const Sandbox sandbox(
      {{"a.py", "from b import *\n" + kLeak}, {"b.py", "from c import *\n"}, {"c.py", "from a import *\n"}});
  EXPECT_EQ(reported(), std::vector<std::string>{"a.py:7:TL101"});
}

TEST(Notes, AreFoldedOnlyInTheFullFormat) {
  const Sandbox sandbox(
      Sources{{"a.py", "import torch\ntorch.utils.data.DataLoader(data, num_workers=64)\n"}});
  EXPECT_TRUE(run({}).out.starts_with("1 note not shown: --notes lists it.\n"));
  EXPECT_TRUE(run({"--notes"}).out.starts_with("note[TL403]"));
  EXPECT_EQ(reported(), std::vector<std::string>{"a.py:2:TL403"});
}

TEST(TestCode, IsCheckedOnlyOnRequest) {
  const std::string body = "    total = 0\n    " + replaced(kLeak, "\n ", "\n     ");
  const Sandbox sandbox(
      {{"test_fit.py", "def test_fit():\n" + body}, {"test.py", "def test(net, loader, opt):\n" + body}});
  EXPECT_EQ(reported(), std::vector<std::string>{"test.py:8:TL101"});
  write_file("torchleak.toml", "check-tests = true\n");
  EXPECT_EQ(reported(), (std::vector<std::string>{"test.py:8:TL101", "test_fit.py:8:TL101"}));
}

TEST(Bases, AnInferredPremiseIsNamedAndCapsSeverityAndSafety) {
  const Sandbox sandbox(Sources{{"a.py",
                                 "class Agent:\n    def learn(self, x):\n        loss = self.net(x).sum()\n"
                                 "        self.optimizer.zero_grad()\n        loss.backward()\n"
                                 "        self.optimizer.step()\n        self.losses.append(loss)\n"}});
  const auto finding = nlohmann::json::parse(run({"--output-format=json"}).out).at("findings").at(0);
  EXPECT_EQ(finding.at("severity"), "warning");
  EXPECT_EQ(finding.at("assumed"), nlohmann::json::array({"`learn` is called for every step"}));
  EXPECT_EQ(finding.at("fix").at("safety"), "unsafe");
}

}  // namespace
}  // namespace torchleak
