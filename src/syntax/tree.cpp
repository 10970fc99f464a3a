#include "syntax/tree.hpp"

#include <algorithm>

#include "source/text.hpp"

namespace torchleak {
namespace {

bool has_fault(const LogicalLine& line) { return line.fault != nullptr; }

void parse_bodies(const Tree& tree, const Node& node) {
  if (node.kind == Syntax::Def) {
    tree.body(as_function(node));
  } else if (node.kind >= Syntax::Block) {
    for (const Node* child : node.children) {
      if (child != nullptr) parse_bodies(tree, *child);
    }
  }
}

}  // namespace

Tree::Tree(const SourceFile& source) : source_(source), outline_(torchleak::outline(source)) {
  if (outline_.lines.empty()) return;
  if (const Node* whole = parse(outline_.lines, false).block) {
    statements_.assign(whole->children.begin(), whole->children.end());
  } else {
    parse_each_statement();
  }
  root_.children = statements_;
  root_.span.end = static_cast<std::uint32_t>(source.text().size());
  index(root_);
}

std::string_view Tree::code(Span span) const {
  return std::string_view(outline_.masked).substr(span.begin, span.end - span.begin);
}

std::string_view Tree::first_word(const LogicalLine& line) const {
  const std::string_view text = code(line.span);
  const std::string_view word = leading_name(text);
  return word == "async" ? leading_name(trim(text.substr(word.size()))) : word;
}

Lowered Tree::parse(Lines lines, bool with_bodies) const {
  Excerpt excerpt(outline_);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const LogicalLine& line = lines[i];
    if (has_fault(line)) return {.error_offset = line.span.begin};
    if (with_bodies || !code(line.span).ends_with(':') || first_word(line) != "def") {
      excerpt.add(line);
      continue;
    }
    while (i + 1 < lines.size() && lines[i + 1].indent > line.indent) ++i;
    excerpt.add_header(line, lines[i].span.end);
  }
  const Lowered result = parse_and_lower(excerpt, source_.text(), arena_);
  return result.block == nullptr && excerpt.repair() ? parse_and_lower(excerpt, source_.text(), arena_)
                                                     : result;
}

const Node* Tree::broken(Lines lines, std::uint32_t error_offset, std::string_view function) const {
  const Span region{lines.front().span.begin, lines.back().span.end};
  const auto faulty =
      std::ranges::find(lines, error_offset, [](const LogicalLine& line) { return line.span.begin; });
  const char* cause = faulty != lines.end() && has_fault(*faulty) ? faulty->fault : "invalid syntax";
  errors_.push_back({error_offset, cause, region, function});
  return std::pmr::polymorphic_allocator<>(&arena_).new_object<Node>(Node{Syntax::Broken, region});
}

/// Keeps one broken statement from taking the others with it.
void Tree::parse_each_statement() {
  const Lines lines = outline_.lines;
  const auto continues = [&](std::size_t i) {
    return lines[i].indent > 0 || (lines[i - 1].indent == 0 && code(lines[i - 1].span).starts_with('@')) ||
           is_one_of(first_word(lines[i]), {"else", "elif", "except", "finally"});
  };
  for (std::size_t begin = 0, end = 1; begin < lines.size(); begin = end++) {
    while (end < lines.size() && continues(end)) ++end;
    const Lines statement = lines.subspan(begin, end - begin);
    const Lowered lowered = parse(statement, false);
    statements_.push_back(lowered.block != nullptr ? lowered.block
                                                   : broken(statement, lowered.error_offset, {}));
  }
}

const Node& Tree::body(const Function& function) const {
  const std::scoped_lock lock(mutex_);
  if (function.parsed_body == nullptr) {
    const auto begin_of = [](const LogicalLine& line) { return line.span.begin; };
    const Lines lines(std::ranges::upper_bound(outline_.lines, function.span.begin, {}, begin_of),
                      std::ranges::lower_bound(outline_.lines, function.span.end, {}, begin_of));
    const Lowered lowered = parse(lines, true);
    function.is_generator = lowered.yields;
    function.parsed_body =
        lowered.block != nullptr ? lowered.block : broken(lines, lowered.error_offset, function.text);
  }
  return *function.parsed_body;
}

std::vector<SyntaxError> Tree::errors() const {
  parse_bodies(*this, root_);
  const std::scoped_lock lock(mutex_);
  std::vector<SyntaxError> sorted = errors_;
  std::ranges::sort(sorted, {}, &SyntaxError::offset);
  return sorted;
}

Nodes Tree::bindings(std::string_view name) const {
  const auto found = bindings_.find(name);
  return found == bindings_.end() ? Nodes{} : Nodes{found->second};
}

void Tree::index_target(const Node& target, const Node& statement) {
  if (target.kind == Syntax::Name) bindings_[target.text].push_back(&statement);
  if (target.kind != Syntax::Tuple) return;
  for (const Node* item : target.children) index_target(*item, statement);
}

void Tree::index(const Node& statement) {
  switch (statement.kind) {
    case Syntax::Def:
    case Syntax::Class: bindings_[statement.text].push_back(&statement); break;
    case Syntax::Import:
      bindings_[statement.children[0] != nullptr ? statement[0].text : leading_name(statement.text)]
          .push_back(&statement);
      break;
    case Syntax::ImportFrom: index_target(statement[1], statement); break;
    case Syntax::Assign:
      for (const Node* target : statement.children.subspan(1)) index_target(*target, statement);
      break;
    case Syntax::If:
      // What a script does when run is not there for those who import it.
      if (contains(code(statement[0].span), "__name__")) break;
      [[fallthrough]];
    case Syntax::Block:
    case Syntax::Try:
    case Syntax::With:
      for (const Node* child : statement.children) {
        if (child != nullptr) index(*child);
      }
      break;
    default: break;
  }
}

}  // namespace torchleak
