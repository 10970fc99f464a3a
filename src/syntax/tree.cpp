#include "syntax/tree.hpp"

#include <algorithm>

#include "source/text.hpp"

namespace torchleak {
namespace {

// The parser needs up to 200 times this much memory, and about a second.
constexpr std::size_t kMaxParsedBytes = 1'000'000;

/// Blanked comments and strings cost next to nothing.
std::size_t code_size(std::string_view text) {
  return text.size() <= kMaxParsedBytes ? text.size() : text.size() - std::ranges::count(text, ' ');
}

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

Tree::Tree(const SourceFile& source, const Outline& outline) : source_(source), outline_(outline) {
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
  if (code_size(excerpt.text()) > kMaxParsedBytes) return {.error_offset = lines.front().span.begin};
  const Lowered result = parse_and_lower(excerpt, source_.text(), arena_);
  return result.block == nullptr && excerpt.repair() ? parse_and_lower(excerpt, source_.text(), arena_)
                                                     : result;
}

const Node* Tree::broken(Lines lines, std::uint32_t error_offset, std::string_view function) const {
  const Span region{lines.front().span.begin, lines.back().span.end};
  const auto faulty =
      std::ranges::find(lines, error_offset, [](const LogicalLine& line) { return line.span.begin; });
  const char* cause = faulty != lines.end() && has_fault(*faulty) ? faulty->fault
                      : code_size(code(region)) > kMaxParsedBytes ? "more than the limit of 1 MB of code"
                                                                  : "invalid syntax";
  errors_.push_back({error_offset, cause, region, function});
  return std::pmr::polymorphic_allocator<>(&arena_).new_object<Node>(Node{Syntax::Broken, region});
}

std::vector<Tree::Lines> Tree::split_statements(Lines lines) const {
  const std::uint32_t margin = lines.front().indent;
  const auto continues = [&](std::size_t i) {
    return lines[i].indent > margin ||
           (lines[i - 1].indent == margin && code(lines[i - 1].span).starts_with('@')) ||
           is_one_of(first_word(lines[i]), {"else", "elif", "except", "finally"});
  };
  std::vector<Lines> statements;
  for (std::size_t begin = 0, end = 1; begin < lines.size(); begin = end++) {
    while (end < lines.size() && continues(end)) ++end;
    statements.push_back(lines.subspan(begin, end - begin));
  }
  return statements;
}

/// Keeps one broken statement from taking the others with it.
void Tree::parse_each_statement() {
  for (const Lines statement : split_statements(outline_.lines)) {
    const Lowered lowered = parse(statement, false);
    if (lowered.block != nullptr) {
      statements_.push_back(lowered.block);
    } else if (!parse_sound_members(statement)) {
      statements_.push_back(broken(statement, lowered.error_offset, {}));
    }
  }
}

/// The same within a class. Its broken members follow it, as code that may do anything to it.
bool Tree::parse_sound_members(Lines statement) {
  const auto first = std::ranges::find_if(statement, [](const LogicalLine& line) { return line.indent > 0; });
  if (first == statement.begin() || first == statement.end() || first_word(*(first - 1)) != "class")
    return false;
  std::vector<LogicalLine> sound(statement.begin(), first);
  std::vector<std::pair<Lines, std::uint32_t>> faulty;
  for (const Lines member : split_statements({first, statement.end()})) {
    if (const Lowered lowered = parse(member, false); lowered.block != nullptr) {
      sound.insert(sound.end(), member.begin(), member.end());
    } else {
      faulty.emplace_back(member, lowered.error_offset);
    }
  }
  const Node* type = sound.back().indent > 0 ? parse(sound, false).block : nullptr;
  if (type == nullptr) return false;
  statements_.push_back(type);
  for (const auto& [member, offset] : faulty) statements_.push_back(broken(member, offset, {}));
  return true;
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
