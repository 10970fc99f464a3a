#include "syntax/parse.hpp"

#include <algorithm>

#include "source/text.hpp"
#include "syntax/lower.hpp"
#include "syntax/shapes.hpp"

namespace torchleak {
namespace {

// The parser needs up to 200 times this much memory, and about a second.
constexpr std::size_t kMaxParsedBytes = 1'000'000;

/// Blanked comments and strings cost nothing.
std::size_t code_size(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count(text, ' '));
}

bool is_simple_statement(std::string_view code, std::string_view keyword) {
  return !code.ends_with(':') && !code.starts_with('@') &&
         !is_one_of(keyword, {"if", "elif", "else", "for", "while", "with", "try", "except", "finally", "def",
                              "class", "match", "case", "lazy"});
}

/// The shortest header of its kind.
std::string_view stand_in_for(std::string_view keyword) {
  if (keyword == "if") return "if 0:";
  if (keyword == "elif") return "elif 0:";
  if (keyword == "for") return "for n in 0:";
  return keyword == "with" ? "with 0:" : "";
}

}  // namespace

const LogicalLine* Parser::deferrable_header(LogicalLines lines) const {
  for (const LogicalLine& line : lines) {
    const std::string_view text = outline_.code(line.span);
    if (line.fault != nullptr || line.indent != lines.front().indent) break;
    if (!text.starts_with('@'))
      return text.ends_with(':') && first_word(text) == "def" && !defined_name(text).empty() ? &line
                                                                                             : nullptr;
    // These change what the name is bound to.
    if (contains_any(text, {"setter", "deleter"})) break;
  }
  return nullptr;
}

const Node* Parser::outlined_function(Span span) const {
  auto* function = std::pmr::polymorphic_allocator<>(&arena_).new_object<Function>();
  function->kind = Syntax::Def;
  function->span = span;
  const std::string_view name = defined_name(outline_.code(span));
  function->text =
      source_.substr(static_cast<std::size_t>(name.data() - outline_.masked.data()), name.size());
  function->is_from_outline = true;
  return function;
}

bool Parser::is_too_large(LogicalLines lines) const {
  const std::string_view code = outline_.code({lines.front().span.begin, lines.back().span.end});
  return code.size() > kMaxParsedBytes && code_size(code) > kMaxParsedBytes;
}

Parsed Parser::parse(LogicalLines lines, Depth depth) const {
  // What the parser makes of an error depends on the lines around it, so then it has to see them all.
  const Parsed quick = attempt(lines, depth, true);
  return quick.block != nullptr ? quick : parse_afresh(lines, depth);
}

Parsed Parser::attempt(LogicalLines lines, Depth depth, bool recalls_shapes) const {
  Excerpt excerpt(outline_);
  std::vector<LineShape> new_shapes;
  const bool may_be_large = lines.back().span.end - lines.front().span.begin > kMaxParsedBytes;
  std::size_t size = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const bool is_decorated = i > 0 && outline_.code(lines[i - 1].span).starts_with('@');
    const LogicalLine* deferred =
        depth == Depth::Names && !is_decorated ? deferrable_header(lines.subspan(i)) : nullptr;
    if (deferred != nullptr) i = static_cast<std::size_t>(deferred - lines.data());
    const LogicalLine& line = lines[i];
    if (line.fault != nullptr) return {.error_offset = line.span.begin};
    const std::string_view code = outline_.code(line.span);
    if (may_be_large) size += code_size(code);
    if (size > kMaxParsedBytes) return {.error_offset = lines.front().span.begin};
    const std::string_view keyword = first_word(code);
    if (depth != Depth::Bodies && keyword == "def" && code.ends_with(':')) {
      while (i + 1 < lines.size() && lines[i + 1].indent > line.indent) ++i;
      // Faulty indentation above can part a header from its body.
      if (&lines[i] == &line) return {.error_offset = line.span.begin};
      deferred != nullptr ? excerpt.add_known(line, outlined_function({line.span.begin, lines[i].span.end}))
                          : excerpt.add_header(line, lines[i].span.end);
      continue;
    }
    const std::string_view stand_in = code.ends_with(':') ? stand_in_for(keyword) : "";
    if (recalls_shapes && (!stand_in.empty() || is_simple_statement(code, keyword))) {
      LineShape shape(outline_, source_, line.span);
      if (const std::optional<Nodes> nodes = shape.recall(arena_)) {
        stand_in.empty() ? excerpt.add_known(line, nodes->front())
                         : excerpt.add_known_header(line, stand_in, *nodes);
        continue;
      }
      new_shapes.push_back(std::move(shape));
    }
    excerpt.add(line);
  }
  Lowered lowered = parse_and_lower(excerpt, source_, arena_);
  if (lowered.block == nullptr && !recalls_shapes && excerpt.repair())
    lowered = parse_and_lower(excerpt, source_, arena_);
  std::ranges::sort(lowered.lines, {}, &Lowered::Line::begin);
  for (const LineShape& shape : new_shapes) {
    const auto line = std::ranges::lower_bound(lowered.lines, shape.begin(), {}, &Lowered::Line::begin);
    if (line != lowered.lines.end() && line->begin == shape.begin()) shape.remember(line->nodes);
  }
  return {lowered.block, lowered.error_offset, lowered.yields};
}

ParsedHeader Parser::parse_header(LogicalLines lines) const {
  std::vector<LineShape> shapes;
  for (const LogicalLine& line : lines) {
    shapes.emplace_back(outline_, source_, line.span);
    if (!outline_.code(line.span).starts_with('@')) break;
  }
  const std::size_t count = shapes.size() - 1;
  const Node** decorators =
      std::pmr::polymorphic_allocator<>(&arena_).allocate_object<const Node*>(shapes.size());
  for (std::size_t i = 0; const std::optional<Nodes> nodes = shapes[i].recall(arena_); ++i) {
    if (i == count) return {true, 0, {decorators, count}, *nodes};
    decorators[i] = nodes->front();
  }
  const Parsed plain = attempt(lines, Depth::Headers, true);
  const Parsed parsed = plain.block != nullptr ? plain : parse_afresh(lines, Depth::Headers);
  if (parsed.block == nullptr || parsed.block->children.size() != 1 || (*parsed.block)[0].kind != Syntax::Def)
    return {false, std::max(parsed.error_offset, lines.front().span.begin)};
  const Function& function = as_function((*parsed.block)[0]);
  if (plain.block != nullptr && function.decorators.size() == count) {
    for (std::size_t i = 0; i < count; ++i) shapes[i].remember(function.decorators.subspan(i, 1));
    shapes.back().remember(function.children);
  }
  return {true, 0, function.decorators, function.children};
}

}  // namespace torchleak
