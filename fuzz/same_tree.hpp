#pragma once

#include <algorithm>

#include "project/file.hpp"

namespace torchleak::fuzz {

inline bool is_same_tree(const Node* a, const Node* b) {
  if (a == nullptr || b == nullptr) return a == b;
  if (a->kind != b->kind || a->span != b->span || a->text != b->text ||
      !std::ranges::equal(a->children, b->children, is_same_tree))
    return false;
  if (a->kind != Syntax::Def && a->kind != Syntax::Lambda) return true;
  const Function& first = as_function(*a);
  const Function& second = as_function(*b);
  return first.is_generator == second.is_generator &&
         std::ranges::equal(first.decorators, second.decorators, is_same_tree) &&
         is_same_tree(first.parsed_body, second.parsed_body);
}

/// Whether a file's lines, parsed again with the trees remembered from any earlier line, come out as the
/// parser has them.
inline bool shapes_change_nothing(const File& file) {
  const LogicalLines lines = file.outline().lines;
  if (lines.empty()) return true;
  std::pmr::monotonic_buffer_resource arena;
  const Parser parser(file.outline(), file.source().text(), arena);
  const Node* reference = parser.parse_afresh(lines, Parser::Depth::Bodies).block;
  // The first parse may teach the second.
  return is_same_tree(reference, parser.parse(lines, Parser::Depth::Bodies).block) &&
         is_same_tree(reference, parser.parse(lines, Parser::Depth::Bodies).block);
}

}  // namespace torchleak::fuzz
