#include <gtest/gtest.h>

#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

/// The label of a script's only finding, such as "note[TL303]".
std::string label_of(const std::string& code) {
  const Sandbox sandbox(Sources{{"a.py", "import torch\n" + code}});
  const std::string out = run({"--output-format=concise"}).out;
  EXPECT_EQ(split(out, '\n').size(), 3U) << out;
  return std::string(split(out, ' ').at(1));
}

TEST(Severity, ALookAtOneBatchIsANote) {
  const std::string loop =
      "net = torch.nn.Linear(4, 4).eval()\n"
      "for x in torch.utils.data.DataLoader(data):\n"
      "    print(net(x).sum().item())\n";
  EXPECT_EQ(label_of(loop), "warning[TL303]");
  EXPECT_EQ(label_of(loop + "    break\n"), "note[TL303]");
}

TEST(Severity, CudaInADatasetFollowsWhatIsKnownOfItsLoader) {
  const std::string dataset =
      "class Rows(torch.utils.data.Dataset):\n"
      "    def __getitem__(self, i):\n"
      "        return torch.zeros(3).cuda()\n";
  EXPECT_EQ(label_of(dataset + "torch.utils.data.DataLoader(Rows(), num_workers=2)\n"), "error[TL404]");
  EXPECT_EQ(label_of(dataset + "torch.utils.data.DataLoader(Rows(), num_workers=args.n)\n"),
            "warning[TL404]");
  EXPECT_EQ(label_of(dataset + "num_workers = 0\n"), "note[TL404]");
}

TEST(Severity, FiguresOutsideAJobAreANote) {
  const std::string plots = "import matplotlib.pyplot as plt\nfor x in items:\n    plt.figure()\n";
  EXPECT_EQ(label_of(plots), "note[TL204]");
  EXPECT_EQ(label_of(plots + "    net(x).sum().backward()\n"), "warning[TL204]");
}

TEST(Severity, EvalModeOnAFrozenUnknownModelIsANote) {
  const std::string training =
      "opt = torch.optim.SGD(net.parameters(), lr=0.1)\n"
      "for x in batches:\n"
      "    opt.zero_grad()\n"
      "    net(x).sum().backward()\n"
      "    opt.step()\n"
      "    net.eval()\n";
  EXPECT_EQ(label_of(training), "error[TL305]");
  EXPECT_EQ(label_of("net.trunk.requires_grad_(False)\n" + training), "note[TL305]");
}

}  // namespace
}  // namespace torchleak
