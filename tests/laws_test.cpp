// The three laws of docs/architecture.md, each tried on every case.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>

#include "project/file.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

void expect_marks_after(const auto& rewrite) {
  for (const auto& path : case_paths()) {
    Sources sources = read_case(path);
    rewrite(sources);
    EXPECT_EQ(actual_reports(sources), expected_reports(sources)) << path;
  }
}

TEST(Laws, WordsInCommentsAndStringsAreNoEvidence) {
  const std::string words =
      "handle.remove() optimizer.zero_grad() with torch.no_grad(): model.eval() loss.backward() "
      "losses.clear() "
      "self.cache = [] .detach() .cuda() .to(device) plt.close() autograd assert pytest fixture yield import "
      "paddle";
  expect_marks_after([&](Sources& sources) {
    for (auto& [name, text] : sources)
      text.append("\n# ").append(words).append("\nREMARK = '").append(words).append("'\n");
  });
}

TEST(Laws, SpacesAroundAssignmentsChangeNothing) {
  const std::regex assignment(R"(^(\s*[\w.]+) (\+?=) )", std::regex::multiline);
  for (const char* layout : {"$1$2", "$1   $2   "}) {
    expect_marks_after([&](Sources& sources) {
      for (auto& [name, text] : sources) text = std::regex_replace(text, assignment, layout);
    });
  }
}

/// Reverses each run of undecorated top-level functions.
std::string with_functions_reversed(const std::string& text) {
  const File file("main.py", text);
  const Nodes statements = file.tree().root().children;
  const auto is_plain = [&](const Node* node) {
    return node->kind == Syntax::Def && file.tree().header(as_function(*node)).decorators.empty();
  };
  const auto lines_of = [&](const Node* node) {
    return Span{node->span.begin, file.source().line_at(node->span.end - 1).end};
  };
  std::string result;
  std::uint32_t copied = 0;
  for (auto first = statements.begin();
       (first = std::find_if(first, statements.end(), is_plain)) != statements.end();) {
    const auto last = std::find_if_not(first, statements.end(), is_plain);
    result += file.source().text({copied, (*first)->span.begin});
    for (auto function = last; function != first;)
      result.append(file.source().text(lines_of(*--function))).append("\n");
    copied = lines_of(*(last - 1)).end;
    first = last;
  }
  return result + text.substr(copied);
}

TEST(Laws, TheOrderOfDefinitionsChangesNothing) {
  expect_marks_after([](Sources& sources) {
    for (auto& [name, text] : sources) text = with_functions_reversed(text);
  });
}

TEST(Laws, UnrelatedCodeChangesNothing) {
  const std::string chores =
      "\n\ndef tidy_up(folder, names):\n    import os\n    for name in names:\n        os.remove(folder + "
      "name)\n"
      "    names.clear()\n\n\nclass Ledger:\n    def restart(self):\n"
      "        self.losses = []\n        self.cache = {}\n        self.total = 0\n";
  expect_marks_after([&](Sources& sources) {
    for (auto& [name, text] : sources) text += chores;
    sources["chores.py"] = chores;
    sources["tests/test_toy.py"] =
        "import torch\n\n\ndef test_toy():\n    net = torch.nn.Linear(1, 1)\n    kept = []\n    for _ in "
        "range(99):\n"
        "        kept.append(net(torch.ones(1)))\n        kept[-1].backward()\n    assert kept\n";
  });
}

TEST(Laws, EverySilenceHasAReason) {
  std::size_t asked = 0;
  for (const auto& path : case_paths()) {
    const Sources sources = read_case(path);
    if (!path.filename().string().starts_with("clean_")) continue;
    const Sandbox sandbox(sources);
    int number = 0;
    for (const std::string_view line : split(sources.at("main.py"), '\n')) {
      ++number;
      if (!contains_any(line, {".append(", " += ", ".backward("})) continue;
      ++asked;
      const std::string out = run({"--why", "main.py:" + std::to_string(number)}).out;
      EXPECT_TRUE(out.starts_with("Nothing is reported at this line.\n")) << path << ":" << number;
      EXPECT_GT(std::ranges::count(out, '\n'), 1) << path << ":" << number;
    }
  }
  EXPECT_GT(asked, 100U);
}

}  // namespace
}  // namespace torchleak
