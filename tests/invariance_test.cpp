// Findings must follow from what code does, not from its names or from how it is cut into functions.
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "project/file.hpp"
#include "source/text.hpp"
#include "support.hpp"

namespace torchleak {
namespace {

void walk(const Tree& tree, const Node& node, const auto& visit) {
  visit(node);
  for (const Node* child : node.children) {
    if (child != nullptr) walk(tree, *child, visit);
  }
  if (node.kind != Syntax::Def && node.kind != Syntax::Lambda) return;
  for (const Node* decorator : as_function(node).decorators) walk(tree, *decorator, visit);
  walk(tree, tree.body(as_function(node)), visit);
}

void collect_targets(const Node& target, std::set<std::string>& names) {
  if (target.kind == Syntax::Name) names.emplace(target.text);
  if (target.kind != Syntax::Tuple && target.kind != Syntax::Star) return;
  for (const Node* item : target.children) collect_targets(*item, names);
}

/// Gives every variable and parameter a meaningless name. Names that are part of an interface stay.
Sources with_random_names(const Sources& sources, std::mt19937& random) {
  std::set<std::string> variables;
  std::set<std::string> fixed;
  for (const auto& [name, text] : sources) {
    const File file(name, text);
    walk(file.tree(), file.tree().root(), [&](const Node& node) {
      if (node.kind == Syntax::Parameter) variables.emplace(node.text);
      if (node.kind == Syntax::Assign) collect_targets(node[1], variables);
      if (node.kind == Syntax::For || node.kind == Syntax::ForClause || node.kind == Syntax::AugAssign)
        collect_targets(node[0], variables);
      if (node.kind == Syntax::Keyword || node.kind == Syntax::Def || node.kind == Syntax::Class)
        fixed.emplace(node.text);
      if (node.kind == Syntax::ImportFrom)
        fixed.insert({std::string(node[0].text), std::string(node[1].text)});
      if (node.kind == Syntax::Import) fixed.emplace(node.children[0] != nullptr ? node[0].text : node.text);
      if (node.kind != Syntax::Class) return;
      for (const Node* member : node[2].children) {
        if (member->kind == Syntax::Parameter) fixed.emplace(member->text);
        if (member->kind == Syntax::Assign) collect_targets((*member)[1], fixed);
      }
    });
  }
  std::map<std::string, std::string, std::less<>> renames;
  for (const std::string& name : variables) {
    if (!fixed.contains(name)) renames[name] = "v" + std::to_string(random());
  }
  Sources renamed;
  for (const auto& [name, text] : sources) {
    const File file(name, text);
    std::map<std::uint32_t, std::string_view, std::greater<>> uses;
    walk(file.tree(), file.tree().root(), [&](const Node& node) {
      if ((node.kind == Syntax::Name || node.kind == Syntax::Parameter) && renames.contains(node.text))
        uses[node.span.begin] = node.text;
    });
    std::string& result = renamed[name] = text;
    for (const auto& [offset, old_name] : uses)
      result.replace(offset, old_name.size(), renames.find(old_name)->second);
  }
  return renamed;
}

/// Moves the body of each top-level loop into a function, which takes the loop's targets as its arguments.
std::string with_loop_bodies_in_helpers(const std::string& text) {
  const File file("main.py", text);
  std::string result = text;
  const Nodes statements = file.tree().root().children;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    const Node& loop = **statement;
    if (loop.kind != Syntax::For || contains_any(file.tree().code(loop.span), {"break", "continue", "def "}))
      continue;
    std::set<std::string> targets;
    collect_targets(loop[0], targets);
    std::set<std::string> assigned;
    walk(file.tree(), loop[2], [&](const Node& node) {
      if (node.kind == Syntax::Assign) collect_targets(node[1], assigned);
      if (node.kind == Syntax::For || node.kind == Syntax::AugAssign) collect_targets(node[0], assigned);
    });
    std::string parameters;
    for (const std::string& name : targets) parameters += name + ", ";
    std::string globals = "unused";
    for (const std::string& name : assigned) globals += targets.contains(name) ? "" : ", " + name;

    const Span header = file.source().line_at(loop.span.begin);
    const Span body{file.source().line_at(loop[2].span.begin).begin,
                    file.source().line_at(loop.span.end).end};
    if (header.end + 1 != body.begin || contains(file.source().text(header), "# expect")) continue;
    std::ostringstream moved;
    moved << "def helper(" << parameters << "):\n    global " << globals << "\n"
          << file.source().text(body) << "\n"
          << file.source().text(header) << "\n    helper(" << parameters << ")";
    result.replace(header.begin, body.end - header.begin, moved.str());
  }
  return result;
}

TEST(Invariance, RenamingVariablesAndParameters) {
  std::mt19937 random(1);
  std::size_t changed = 0;
  for (const auto& path : case_paths()) {
    const Sources sources = read_case(path);
    const Sources renamed = with_random_names(sources, random);
    changed += renamed != sources ? 1 : 0;
    EXPECT_EQ(actual_reports(renamed), expected_reports(sources)) << path;
  }
  EXPECT_GT(changed, 100U);
}

TEST(Invariance, MovingALoopBodyIntoAHelper) {
  std::size_t changed = 0;
  for (const auto& path : case_paths()) {
    Sources sources = read_case(path);
    const std::string moved = with_loop_bodies_in_helpers(sources.at("main.py"));
    if (moved == sources.at("main.py")) continue;
    ++changed;
    sources["main.py"] = moved;
    EXPECT_EQ(actual_reports(sources), expected_reports(sources)) << path << "\n" << moved;
  }
  EXPECT_GT(changed, 40U);
}

TEST(Invariance, NamingOnlySomeFiles) {
  for (const auto& path : case_paths()) {
    const Sources sources = read_case(path);
    if (sources.size() == 1) continue;
    const Sandbox sandbox(sources);
    const auto findings = [](const std::string& target) {
      const std::string out = run({"--output-format=concise", target}).out;
      return out.substr(0, out.find("Checked "));
    };
    std::string one_by_one;
    for (const auto& [name, text] : sources) one_by_one += findings(name);
    EXPECT_EQ(one_by_one, findings(".")) << path;
  }
}

}  // namespace
}  // namespace torchleak
