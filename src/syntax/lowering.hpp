#pragma once

#include <tree_sitter/api.h>

#include <optional>
#include <vector>

#include "syntax/lower.hpp"

namespace torchleak {

/// Turns tree-sitter's tree into ours, and repairs the shapes that its grammar gets wrong.
class Lowering {
 public:
  Lowering(const Excerpt& excerpt, std::string_view source, std::pmr::memory_resource& arena)
      : excerpt_(excerpt), source_(source), arena_(arena) {}

  Lowered lower(TSNode root);
  Lowered lower_known();

 private:
  using NodeList = std::vector<const Node*>;

  /// In the order of their names in lower.cpp.
  enum class Field : std::uint8_t {
    Alias,
    Alternative,
    Arguments,
    Attribute,
    Body,
    Condition,
    Consequence,
    Definition,
    Expression,
    Function,
    Left,
    ModuleName,
    Name,
    Object,
    Operator,
    Operators,
    Parameters,
    Right,
    Subject,
    Superclasses,
    Type,
    Value
  };

  static std::string_view type(TSNode node);
  static TSNode field(TSNode node, Field name);
  static std::vector<TSNode> named_children(TSNode node);

  Span span(TSNode node) const;
  std::string_view text(TSNode node) const;
  Nodes store(Nodes nodes);
  const Node* make(Syntax kind, Span where, const NodeList& children, std::string_view text = {});
  const Node* make(Syntax kind, Span where, std::initializer_list<const Node*> children = {},
                   std::string_view text = {});

  // lower_expression.cpp
  const Node* expression(TSNode node);
  const Node* primary(TSNode node, std::string_view kind);
  const Node* compound(TSNode node, std::string_view kind);
  NodeList expressions(TSNode parent);
  const Node* string(TSNode node);
  const Node* slice(TSNode node);
  const Node* comparison(TSNode node);
  const Node* conditional(TSNode node);
  const Node* comprehension(TSNode node);
  const Node* make_outside_star(Syntax kind, Span where, NodeList children, std::string_view text = {});

  // lower_statement.cpp
  Nodes parts_of(TSNode node, const auto& lower);
  const Node* block(TSNode node);
  const Node* statement(TSNode node);
  const Node* simple_statement(TSNode node, std::string_view kind);
  const Node* assignment(TSNode node);
  const Node* if_statement(TSNode node);
  const Node* try_statement(TSNode node);
  const Node* with_statement(TSNode node);
  const Node* match_statement(TSNode node);
  const Node* import_statement(TSNode node);
  const Node* else_block(TSNode node);
  void with_items(TSNode value, NodeList& items);
  const Node* definition(TSNode node, const NodeList& decorators);
  const Node* function(TSNode node, Syntax kind, const NodeList& decorators);
  const Node* parameter(TSNode node);

  const Excerpt& excerpt_;
  std::string_view source_;
  std::pmr::memory_resource& arena_;
  std::vector<Lowered::Line> lines_;
  int depth_ = 0;
  bool yields_ = false;
  std::optional<std::uint32_t> error_offset_;
};

}  // namespace torchleak
