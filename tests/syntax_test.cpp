#include <gtest/gtest.h>

#include "fuzz/same_tree.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

TEST(Shapes, GiveTheParsersTreeForEveryCase) {
  for (const std::filesystem::path& path : case_paths()) {
    for (const auto& [name, text] : read_case(path))
      EXPECT_TRUE(fuzz::shapes_change_nothing(File("/" + name, text))) << path;
  }
}

TEST(Shapes, KeepApartLinesThatLookAlike) {
  for (const char* line : {"a",
                           "'a'",
                           "('a')",
                           "(a)",
                           "a = b.c",
                           "a = None",
                           "a = None.b",
                           "a = 1.5",
                           "a = 1 .b",
                           "a = 1.e5",
                           "a = 1e-5",
                           "a = .5e-3",
                           "a = b-5",
                           "a = 'b'",
                           "a = ''",
                           "a = \"\"\"b\"\"\"",
                           "a = f'b'",
                           "a = f'{b}'",
                           "a = 'b' 'c'",
                           "a = 'b'\t'c'",
                           "a = b ** c",
                           "a = b * *c",
                           "a: b",
                           "a.b: c",
                           "1: c",
                           "a = b: c",
                           "a.b = c: d",
                           "a: b.c[d][e]",
                           "a = b<-c",
                           "a = b if c else d",
                           "print a",
                           "print(a)",
                           "type = a",
                           "match.a(b)",
                           "import a",
                           "import a.b as c",
                           "from . import a",
                           "from a import *",
                           "from a import b",
                           "from a import b.c",
                           "\\\na = 1",
                           "a = lambda b: c",
                           "a = yield b",
                           "a; b",
                           "with a as b.c:\n d",
                           "with (a, b):\n c",
                           "for a, b in c:\n d",
                           "async for a in b:\n c",
                           "match a:\n case -1:\n  b"}) {
    EXPECT_TRUE(fuzz::shapes_change_nothing(File("/a.py", line))) << line;
  }
}

TEST(Atoms, AreReadFromTheSource) {
  const File file("/a.py", "f(a.b.c, None.d, 1e-5, r'x.y', 'p'\t'q', True)\n");
  const Node& call = file.tree().root()[0][0];
  std::vector<std::pair<Syntax, std::string_view>> arguments;
  for (const Node* argument : call.children.subspan(1))
    arguments.emplace_back(argument->kind, argument->text);
  EXPECT_EQ(arguments, (decltype(arguments){{Syntax::Attribute, "c"},
                                            {Syntax::Attribute, "d"},
                                            {Syntax::Number, "1e-5"},
                                            {Syntax::String, "x.y"},
                                            {Syntax::Format, ""},
                                            {Syntax::True, ""}}));
  EXPECT_EQ(file.source().text(call[1][0].span), "a.b");
  EXPECT_EQ(call[2][0].kind, Syntax::None);
}

TEST(Tree, GivesTheSameNodesWhicheverIsAskedForFirst) {
  const File file("/a.py",
                  "import os\nclass A:\n    @wrap\n    def f(self, x=1):\n        return x\nb = 2\n");
  const Node* type = file.tree().bindings("A").front();
  EXPECT_EQ(file.tree().root().children[1], type);
  const Function& method = as_function((*type)[2][0]);
  EXPECT_EQ(method.children.size(), 2U);
  EXPECT_EQ(method.decorators.size(), 1U);
  EXPECT_TRUE(file.source().text(type->span).ends_with("return x"));
}

TEST(Tree, ABrokenHeaderCostsOnlyItsFunction) {
  const File file("/a.py", "class A:\n    def f(self x):\n        pass\n    def g(self):\n        pass\n");
  const std::vector<SyntaxError> errors = file.tree().errors();
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_EQ(errors[0].function, "f");
}

TEST(Tree, AMethodPartedFromItsBodyIsBroken) {
  const File file("/a.py",
                  "class A:\n        x = 1\n    def e(self):\n        return 0\n"
                  "    def f(self):\n        return g(1\nb = 2\n");
  const std::vector<SyntaxError> errors = file.tree().errors();
  ASSERT_FALSE(errors.empty());
  EXPECT_EQ(errors.front().cause, "inconsistent indentation");
  EXPECT_EQ(errors.back().cause, "unclosed bracket");
  EXPECT_EQ(file.tree().bindings("b").size(), 1U);
}

TEST(Notebook, OutputsMayHoldAnything) {
  const File file("/a.ipynb",
                  R"({"cells": [{"cell_type": "code", "outputs": [{"text": ["]\\", "\"outputs\": [", [[]]]}],
      "source": ["x = '\"outputs\": [1]'"]}]})");
  EXPECT_EQ(file.source().text(), "x = '\"outputs\": [1]'\n");
}

}  // namespace
}  // namespace torchleak
