// What the fixes write.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "source/source_file.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

std::string after(const std::string& code, std::vector<std::string> arguments = {}) {
  const Sandbox sandbox(Sources{{"a.py", code}});
  arguments.emplace_back("--fix");
  run(arguments);
  return read_file("a.py");
}

std::string after_unsafe(const std::string& code) { return after(code, {"--unsafe-fixes", "--select=ALL"}); }

const std::string kStep =
    "    opt.zero_grad()\n"
    "    loss = F.mse_loss(net(x), y)\n"
    "    loss.backward()\n"
    "    opt.step()\n";
const std::string kLoop = "total = 0\nfor x, y in loader:\n" + kStep;

TEST(SafeFix, TakesANumberOnlyWhereEveryUseAcceptsOne) {
  const std::string sum = kLoop + "    total += loss * len(x)\n";
  for (const char* use : {"", "print(total / n)\n", "mean = total / n\nprint(f'{mean:.3f}', '%f' % total)\n"})
    EXPECT_EQ(after(sum + use), replaced(sum, "+= loss", "+= loss.item()") + use) << use;
  for (const char* use :
       {"print(total.item())\n", "print(f'{total.cpu()}')\n", "mean = total / n\nmean.sqrt()\n",
        "scheduler.step(total)\n", "best = total < best\n", "def show():\n    return total\n"})
    EXPECT_EQ(after(sum + use), replaced(sum, "+= loss", "+= loss.detach()") + use) << use;
}

TEST(SafeFix, KeepsALossWithManyElementsATensor) {
  const std::string code =
      replaced(replaced(kLoop, "y)", "y, reduction=how)"), "loss.backward", "loss.sum().backward") +
      "    total += loss\n";
  EXPECT_EQ(after(code), replaced(code, "+= loss", "+= loss.detach()"));
}

TEST(SafeFix, LeavesWhatMayBeANumber) {
  const std::string code =
      "for x, y in loader:\n"
      "    opt.zero_grad()\n"
      "    out = net(x)\n"
      "    extra = out.abs().mean() if penalise else 0.0\n"
      "    scaled = extra * 2\n"
      "    (F.mse_loss(out, y) + scaled).backward()\n"
      "    opt.step()\n"
      "    total += scaled\n";
  const Sandbox sandbox(Sources{{"a.py", code}});
  EXPECT_EQ(reported(), std::vector<std::string>{"a.py:8:TL101"});
  EXPECT_EQ(after_unsafe(code), code);
}

TEST(SafeFix, NeverCutsWhatABackwardUses) {
  const std::string head =
      "history = []\nfor x, y in loader:\n    opt.zero_grad()\n    loss = F.mse_loss(net(x), y)\n";
  for (const std::string& code :
       {head + "    history.append(loss)\n    history[-1].backward()\n    opt.step()\n",
        head + "    history[x] = kept = loss * 2\n    kept.backward()\n    opt.step()\n",
        "def learn(value):\n    value.backward()\n    history.append(value)\n" + head +
            "    learn(loss)\n    opt.step()\n",
        "def note(value):\n    value /= 2\n    history.append(value)\n" + head +
            "    note(loss)\n    loss.backward()\n    opt.step()\n"}) {
    const Sandbox sandbox(Sources{{"a.py", code}});
    EXPECT_EQ(reported().size(), 1U) << code;
    EXPECT_EQ(after_unsafe(code), code);
  }
}

TEST(SafeFix, LeavesAWholeGraphThatACallerMayWant) {
  const std::string code =
      "def evaluate(net, loader: DataLoader):\n"
      "    net.eval()\n"
      "    total = 0\n"
      "    for x, y in loader:\n"
      "        total += F.mse_loss(net(x), y)\n"
      "    return total\n";
  EXPECT_EQ(after(code), code);
  EXPECT_EQ(after(code, {"--unsafe-fixes", "--select=TL101"}), replaced(code, "y)\n", "y).detach()\n"));
}

TEST(UnsafeFix, NeedsItsFlag) {
  const std::string code = replaced(kLoop, "    opt.zero_grad()\n", "");
  EXPECT_EQ(after(code), code);
  EXPECT_EQ(after_unsafe(code), code + "    opt.zero_grad()\n");
}

TEST(UnsafeFix, MovesRemovesAndRewrites) {
  EXPECT_EQ(after_unsafe(replaced(replaced(kLoop, "    opt.zero_grad()\n", ""), "    opt.step",
                                  "    opt.zero_grad()  # why\n    opt.step")),
            replaced(replaced(kLoop, "    opt.zero_grad()\n", ""), "    opt.step()\n",
                     "    # why\n    opt.step()\n    opt.zero_grad()\n"));
  EXPECT_EQ(after_unsafe(replaced(kLoop, "backward()", "backward(retain_graph=True)")), kLoop);
  EXPECT_EQ(after_unsafe(replaced(kLoop, "loss.backward", "loss.item().backward")), kLoop);
  EXPECT_EQ(after_unsafe(kLoop + "    torch.cuda.empty_cache()\n"), kLoop);
  const std::string loader =
      "import itertools, torch\nloader = torch.utils.data.DataLoader(data, num_workers=64)\n";
  EXPECT_EQ(after_unsafe(loader + "itertools.cycle(loader)\n"),
            replaced(loader, "64", "32") + "itertools.chain.from_iterable(itertools.repeat(loader))\n");
}

TEST(UnsafeFix, IndentsABlockButNotItsStrings) {
  EXPECT_EQ(after_unsafe("from torch import nn\n"
                         "from torch.utils.data import DataLoader\n"
                         "net = nn.Linear(2, 2).eval()\n"
                         "for x in DataLoader(data):\n"
                         "\t# score it\n"
                         "\n"
                         "\tprint(net(x).sum().item(), '''a\n\tb''')\n"),
            "from torch import nn\n"
            "from torch.utils.data import DataLoader\n"
            "import torch\n"
            "net = nn.Linear(2, 2).eval()\n"
            "with torch.no_grad():\n"
            "\tfor x in DataLoader(data):\n"
            "\t\t# score it\n"
            "\n"
            "\t\tprint(net(x).sum().item(), '''a\n\tb''')\n");
}

TEST(UnsafeFix, PutsNeighboursInOneBlock) {
  const std::string head = "import torch as t\na = t.nn.Linear(2, 2).eval()\nb = t.nn.Linear(2, 2).eval()\n";
  EXPECT_EQ(after_unsafe(head + "y = a(x)\nz = b(y)\nprint(z.tolist())\n"),
            head + "with t.no_grad():\n    y = a(x)\n    z = b(y)\nprint(z.tolist())\n");
}

TEST(UnsafeFix, IsNotOfferedInsideAOneLineBlock) {
  const std::string code =
      "for x, y in loader:\n    F.mse_loss(net(x), y).backward()\n    if ready: opt.step()\n";
  EXPECT_EQ(after_unsafe(code), code);
}

TEST(Fixes, CureEveryCaseThatOffersOneAndThenRest) {
  int cured = 0;
  for (const auto& path : case_paths()) {
    const Sources sources = read_case(path);
    if (expected_reports(sources).empty()) continue;
    const Sandbox sandbox(sources);
    const auto report = [](const char* flag) {
      return nlohmann::json::parse(run({flag, "--unsafe-fixes", "--select=ALL", "--output-format=json"}).out);
    };
    const nlohmann::json before = report("--no-baseline");
    const bool offers = std::ranges::any_of(before["findings"],
                                            [](const auto& finding) { return !finding["fix"].is_null(); });
    const nlohmann::json first = report("--fix");
    EXPECT_EQ(first["fixed"] > 0, offers) << path;
    EXPECT_EQ(first["skipped"].size(), 0U) << path;
    EXPECT_EQ(first["findings"].size() < before["findings"].size(), offers) << path;
    EXPECT_EQ(report("--fix")["fixed"], 0) << path;
    cured += offers ? 1 : 0;
  }
  EXPECT_GT(cured, 80);
}

}  // namespace
}  // namespace torchleak
