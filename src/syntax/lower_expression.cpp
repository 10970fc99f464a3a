#include "source/text.hpp"
#include "syntax/atoms.hpp"
#include "syntax/lowering.hpp"

namespace torchleak {
namespace {

// Everything after lowering recurses, and `a + b + ...` is as deep as it is long.
constexpr int kMaxDepth = 100;

}  // namespace

const Node* Lowering::expression(TSNode node) {
  if (ts_node_is_null(node)) return nullptr;
  if (depth_ >= kMaxDepth) return make(Syntax::Opaque, span(node));
  ++depth_;
  const std::string_view kind = type(node);
  const Node* result = primary(node, kind);
  if (result == nullptr) result = compound(node, kind);
  --depth_;
  return result;
}

Lowering::NodeList Lowering::expressions(TSNode parent) {
  const std::vector<TSNode> children = named_children(parent);
  NodeList result;
  result.reserve(children.size());
  for (const TSNode child : children) result.push_back(expression(child));
  return result;
}

const Node* Lowering::primary(TSNode node, std::string_view kind) {
  const Span where = span(node);
  if (kind == "identifier") return make_atom(source_, where, arena_);
  if (kind == "attribute") {
    return make_outside_star(Syntax::Attribute, where, {expression(field(node, Field::Object))},
                             text(field(node, Field::Attribute)));
  }
  if (kind == "call") {
    NodeList parts{expression(field(node, Field::Function))};
    const TSNode arguments = field(node, Field::Arguments);
    if (type(arguments) == "generator_expression") {
      parts.push_back(expression(arguments));
    } else {
      for (const Node* argument : expressions(arguments)) parts.push_back(argument);
    }
    return make_outside_star(Syntax::Call, where, std::move(parts));
  }
  if (kind == "string" || kind == "concatenated_string") return string(node);
  if (kind == "integer" || kind == "float") return make(Syntax::Number, where, {}, text(node));
  if (kind == "keyword_argument") {
    return make(Syntax::Keyword, where, {expression(field(node, Field::Value))},
                text(field(node, Field::Name)));
  }
  if (kind == "subscript") {
    NodeList parts = expressions(node);
    if (parts.size() > 2)
      parts = {parts[0], make(Syntax::Tuple, where, NodeList(parts.begin() + 1, parts.end()))};
    return make_outside_star(Syntax::Subscript, where, std::move(parts));
  }
  if (kind == "none") return make(Syntax::None, where);
  if (kind == "true") return make(Syntax::True, where);
  if (kind == "false") return make(Syntax::False, where);
  return nullptr;
}

const Node* Lowering::compound(TSNode node, std::string_view kind) {
  const Span where = span(node);
  if (kind == "binary_operator") {
    return make_outside_star(Syntax::Binary, where, expressions(node), text(field(node, Field::Operator)));
  }
  if (kind == "comparison_operator") return comparison(node);
  if (kind == "boolean_operator") {
    return make(text(field(node, Field::Operator)) == "and" ? Syntax::And : Syntax::Or, where,
                expressions(node));
  }
  if (kind == "unary_operator")
    return make(Syntax::Unary, where, expressions(node), text(field(node, Field::Operator)));
  if (kind == "conditional_expression") return conditional(node);
  if (kind == "slice") return slice(node);
  if (kind == "lambda") return function(node, Syntax::Lambda, {});
  if (kind.ends_with("_comprehension") || kind == "generator_expression") return comprehension(node);

  const NodeList parts = expressions(node);
  if (kind == "yield") {
    yields_ = true;
    const bool delegates = ts_node_child_count(node) == 3;
    return make(delegates ? Syntax::YieldFrom : Syntax::Yield, where, {parts.empty() ? nullptr : parts[0]});
  }
  // `(a) = 1` comes as a tuple pattern.
  const bool only_brackets = kind == "tuple_pattern" && ts_node_child_count(node) == 3;
  if (parts.size() == 1 &&
      (only_brackets || is_one_of(kind, {"parenthesized_expression", "await", "type", "as_pattern_target",
                                         "parenthesized_list_splat"}))) {
    return parts[0];
  }
  if (is_one_of(kind, {"tuple", "expression_list", "pattern_list", "tuple_pattern", "list_pattern"})) {
    return make(Syntax::Tuple, where, parts);
  }
  if (kind == "list" || kind == "set") return make(Syntax::List, where, parts);
  if (kind == "dictionary") return make(Syntax::Dict, where, parts);
  if (parts.size() == 1) {
    if (kind == "not_operator") return make(Syntax::Not, where, parts);
    if (kind.starts_with("list_splat")) return make(Syntax::Star, where, parts);
    if (kind == "dictionary_splat") return make(Syntax::DoubleStar, where, parts);
  }
  if (kind == "pair") return make(Syntax::Pair, where, parts);
  if (kind == "named_expression") return make(Syntax::Walrus, where, parts);
  return make(Syntax::Opaque, where, parts);
}

/// The grammar reads `*a.b()` as `(*a).b()`.
const Node* Lowering::make_outside_star(Syntax kind, Span where, NodeList children, std::string_view text) {
  if (children[0]->kind != Syntax::Star) return make(kind, where, children, text);
  children[0] = children[0]->children[0];
  return make(Syntax::Star, where, {make(kind, {children[0]->span.begin, where.end}, children, text)});
}

const Node* Lowering::string(TSNode node) {
  const bool single = type(node) == "string";
  NodeList interpolations;
  for (const TSNode piece : single ? std::vector<TSNode>{node} : named_children(node)) {
    if (!contains(std::string_view(excerpt_.text())
                      .substr(ts_node_start_byte(piece), ts_node_end_byte(piece) - ts_node_start_byte(piece)),
                  "{")) {
      continue;
    }
    for (const TSNode part : named_children(piece)) {
      if (type(part) == "interpolation") interpolations.push_back(expression(field(part, Field::Expression)));
    }
  }
  return single && interpolations.empty() ? make_atom(source_, span(node), arena_)
                                          : make(Syntax::Format, span(node), interpolations);
}

const Node* Lowering::slice(TSNode node) {
  NodeList bounds(3, nullptr);
  std::size_t slot = 0;
  for (std::uint32_t i = 0; i < ts_node_child_count(node) && slot < bounds.size(); ++i) {
    const TSNode child = ts_node_child(node, i);
    if (ts_node_is_named(child)) {
      bounds[slot] = expression(child);
    } else {
      ++slot;
    }
  }
  return make(Syntax::Slice, span(node), bounds);
}

const Node* Lowering::comparison(TSNode node) {
  const NodeList operands = expressions(node);
  if (operands.size() == 2)
    return make(Syntax::Compare, span(node), operands, type(field(node, Field::Operators)));
  const Node* others = make(Syntax::Opaque, span(node), NodeList(operands.begin() + 1, operands.end()));
  return make(Syntax::Compare, span(node), {operands[0], others}, "<");
}

const Node* Lowering::conditional(TSNode node) {
  const NodeList parts = expressions(node);
  if (parts[0]->kind != Syntax::Walrus || source_[span(node).begin] == '(') {
    return make(Syntax::Conditional, span(node), {parts[1], parts[0], parts[2]});
  }
  // The grammar reads `x := a if b else c` as `(x := a) if b else c`.
  const Node* value = make(Syntax::Conditional, span(node), {parts[1], parts[0]->children[1], parts[2]});
  return make(Syntax::Walrus, span(node), {parts[0]->children[0], value});
}

const Node* Lowering::comprehension(TSNode node) {
  NodeList parts;
  for (const TSNode child : named_children(node)) {
    if (parts.size() > kMaxDepth) break;
    if (type(child) == "for_in_clause") {
      const NodeList clause = expressions(child);
      parts.push_back(make(Syntax::ForClause, span(child), {clause[0], clause[1]}));
    } else {
      parts.push_back(expression(type(child) == "if_clause" ? ts_node_named_child(child, 0) : child));
    }
  }
  return make(Syntax::Comprehension, span(node), parts, type(node) == "generator_expression" ? "lazy" : "");
}

}  // namespace torchleak
