#include "index/order.hpp"

#include <limits>

namespace torchleak {
namespace {

// Giving up is always sound here, and keeps a very long function linear.
constexpr std::size_t kMostNeighbours = 200;

bool is_jump(Code statement) {
  return statement.is(Syntax::Return) || statement.is(Syntax::Break) || statement.is(Syntax::Continue);
}

bool may_jump(Code statement) {
  if (!statement || statement->kind < Syntax::Block || statement.is(Syntax::Def)) return false;
  return is_jump(statement) || std::ranges::any_of(statement->children, [&](const Node* part) {
           return may_jump(statement.at(part));
         });
}

/// `contextlib.suppress` goes on after a body that did not finish.
bool may_swallow_errors(Code with) {
  return std::ranges::any_of(with->children.subspan(1), [](const Node* item) {
    return (*item)[0].kind == Syntax::Call && (*item)[0][0].text == "suppress";
  });
}

bool is_loop(Code code) { return code.is(Syntax::For) || code.is(Syntax::While); }

/// Narrows a `with` that always passes the test to the last of its statements that does.
Code last_to_do(Code statement, StatementTest test) {
  const Code body = statement.is(Syntax::With) ? statement[0] : Code{};
  for (std::size_t i = body ? body->children.size() : 0; i-- > 0;) {
    if (always_does(body[i], test)) return last_to_do(body[i], test);
  }
  return statement;
}

}  // namespace

bool always_does(Code statement, StatementTest test) {
  if (!statement) return false;
  const auto does = [&](const Node* part) { return always_does(statement.at(part), test); };
  switch (statement->kind) {
    case Syntax::Block: return std::ranges::any_of(statement->children, does);
    case Syntax::With:
      return !may_swallow_errors(statement) && std::ranges::any_of(statement->children, does);
    case Syntax::If: return does(statement->children[1]) && does(statement->children[2]);
    case Syntax::Return:
    case Syntax::Break:
    case Syntax::Continue:
    case Syntax::Raise: return true;
    case Syntax::For:
    case Syntax::While:
    case Syntax::Try: return false;
    default: return test(statement);
  }
}

Code certainly_before(Code code, StatementTest test) {
  std::size_t tried = 0;
  for (Code above = code.parent(); above && !above.is_function(); code = above, above = above.parent()) {
    if (above.is(Syntax::For) && above[2] == code && test(above[0])) return above[0];
    if (!above.is(Syntax::Block)) continue;
    for (std::size_t i = code.index(); i-- > 0;) {
      if (++tried > kMostNeighbours) return {};
      if (always_does(above[i], test)) return last_to_do(above[i], test);
    }
  }
  return {};
}

Code certainly_after(Code code, StatementTest test) {
  std::size_t tried = 0;
  for (Code above = code.parent(); above; code = above, above = above.parent()) {
    if (above.is_function() || is_loop(above) || above.is(Syntax::Try) || is_jump(above)) break;
    if (!above.is(Syntax::Block)) continue;
    for (std::size_t i = code.index() + 1; i < above->children.size(); ++i) {
      if (++tried > kMostNeighbours || may_jump(above[i]) || above[i].is(Syntax::Raise)) return {};
      if (always_does(above[i], test)) return above[i];
    }
  }
  return {};
}

Codes reaching_definitions(Code read) {
  const Variable* variable = read.variable();
  if (variable == nullptr) return {};
  Codes all;
  for (const Node* definition : variable->definitions) all.push_back(read.at(definition));
  if (all.size() < 2) return all;

  const auto defines = [&](Code statement) {
    // What stands in a function, a class or a walrus may not be run by this statement.
    if (statement.is(Syntax::Def) || statement.is(Syntax::Class)) return statement.variable() == variable;
    const auto first = std::ranges::lower_bound(variable->definitions, statement->span.begin, {},
                                                [](const Node* node) { return node->span.begin; });
    return first != variable->definitions.end() && statement.holds(read.at(*first)) &&
           !read.at(*first).parent().is(Syntax::Walrus);
  };
  const Code last = certainly_before(read, defines);
  const Code function = read.function();
  Span window{last ? last->span.begin : 0, read->span.begin};
  for (Code above = read.parent(); above && above != function; above = above.parent()) {
    if (is_loop(above) && !(last && above.holds(last))) window.end = std::max(window.end, above->span.end);
    // A generator expression may run at any later time.
    if (above.is(Syntax::Comprehension)) window.end = std::numeric_limits<std::uint32_t>::max();
  }
  // Without `last`, a variable that outlives the call may hold what a later line of an earlier call gave it.
  const bool outlives_call = function && !function.holds(read.at(variable->scope));
  if (outlives_call && !last) return all;
  std::erase_if(all, [&](Code definition) {
    // The target of the read's own statement is assigned after the read.
    const bool is_in_window = definition->span.begin >= window.begin && definition->span.begin < window.end &&
                              !(window.end == read->span.begin && definition.parent().is(Syntax::Assign) &&
                                definition.parent().holds(read));
    return !is_in_window && definition.function() == function;
  });
  return all;
}

}  // namespace torchleak
