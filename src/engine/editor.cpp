#include "engine/editor.hpp"

#include <algorithm>

#include "source/text.hpp"
#include "syntax/walk.hpp"

namespace torchleak {

bool is_reference(const Node& node) {
  if (node.kind == Syntax::Subscript)
    return is_reference(node[0]) &&
           (node[1].kind == Syntax::String || node[1].kind == Syntax::Number || is_reference(node[1]));
  return node.kind == Syntax::Name || (node.kind == Syntax::Attribute && is_reference(node[0]));
}

const Node* keyword_of(const Node& call, std::string_view name) {
  const auto found = std::ranges::find_if(call.children, [&](const Node* argument) {
    return argument != nullptr && argument->kind == Syntax::Keyword && argument->text == name;
  });
  return call.kind == Syntax::Call && found != call.children.end() ? *found : nullptr;
}

Editor& Editor::replace(Span span, std::string text) {
  edits_.push_back({span, std::move(text)});
  return *this;
}

std::optional<Span> Editor::own_lines(const Node& statement) {
  const LogicalLine& first = logical_line_at(file_.tree(), statement.span.begin);
  const LogicalLine& last = logical_line_at(file_.tree(), statement.span.end - 1);
  if (first.span.begin != statement.span.begin || last.span.end != statement.span.end) {
    is_spoilt_ = true;
    return std::nullopt;
  }
  return Span{file_.source().line_at(first.span.begin).begin, file_.source().line_at(last.span.end).end};
}

std::string Editor::indent_at(std::uint32_t offset) const {
  const std::string_view line = file_.source().text(file_.source().line_at(offset));
  return std::string(line.substr(0, line.find_first_not_of(" \t\f")));
}

std::string Editor::indent_unit() const {
  const std::vector<LogicalLine>& lines = file_.tree().outline().lines;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].indent <= lines[i - 1].indent) continue;
    const std::string outer = indent_at(lines[i - 1].span.begin);
    const std::string inner = indent_at(lines[i].span.begin);
    if (inner.size() > outer.size() && inner.starts_with(outer)) return inner.substr(outer.size());
  }
  return "    ";
}

Editor& Editor::insert_before(const Node& statement, const std::string& line) {
  if (const auto lines = own_lines(statement))
    replace({lines->begin, lines->begin}, indent_at(lines->begin) + line + "\n");
  return *this;
}

Editor& Editor::insert_after(const Node& statement, const std::string& line) {
  if (const auto lines = own_lines(statement))
    replace({lines->end, lines->end}, "\n" + indent_at(lines->begin) + line);
  return *this;
}

Editor& Editor::remove(const Node& statement) {
  const auto lines = own_lines(statement);
  if (!lines) return *this;
  const std::vector<LogicalLine>& all = file_.tree().outline().lines;
  const LogicalLine* line = &logical_line_at(file_.tree(), statement.span.begin);
  const bool opens_block = line != all.data() && (line - 1)->indent < line->indent;
  const bool closes_block = line == &all.back() || (line + 1)->indent < line->indent;
  if ((opens_block && closes_block) || file_.source().position(lines->begin).line == 1)
    return replace(statement.span, "pass");
  const std::string_view comment = trim(file_.source().text({statement.span.end, lines->end}));
  if (comment.empty()) return replace({lines->begin - 1, lines->end}, "");
  return replace(
      {statement.span.begin, static_cast<std::uint32_t>(comment.data() - file_.source().text().data())}, "");
}

Editor& Editor::remove_argument(const Node& call, const Node& argument) {
  const std::string_view code = file_.tree().outline().masked;
  Span span = argument.span;
  const auto after = static_cast<std::uint32_t>(code.find_first_not_of(" \t", span.end));
  const auto before = static_cast<std::uint32_t>(code.find_last_not_of(" \t", span.begin - 1));
  if (code[before] == ',') {
    span.begin = before;
  } else if (code[after] == ',') {
    span.end = static_cast<std::uint32_t>(code.find_first_not_of(" \t", after + 1));
  }
  is_spoilt_ = is_spoilt_ || !call.span.contains(span) || contains(file_.source().text(span), "#");
  return replace(span, "");
}

bool Editor::follows_block(const Node& statement, const std::string& header,
                           const std::string& indent) const {
  const LogicalLine* const first = file_.tree().outline().lines.data();
  const LogicalLine* const own = &logical_line_at(file_.tree(), statement.span.begin);
  const LogicalLine* line = own;
  while (line != first && (--line)->indent > own->indent) {
  }
  return line != own && line->indent == own->indent && file_.tree().code(line->span) == header &&
         indent_at((line + 1)->span.begin) == indent &&
         file_.source().position(line->span.begin).cell == file_.source().position(own->span.begin).cell;
}

Editor& Editor::wrap(const Node& statement, const std::string& header) {
  const auto lines = own_lines(statement);
  if (!lines) return *this;
  const SourceFile& source = file_.source();
  const std::string outer = indent_at(lines->begin);
  const std::string unit = outer.ends_with('\t') ? "\t" : indent_unit();
  if (!follows_block(statement, header, outer + unit))
    replace({lines->begin, lines->begin}, outer + header + "\n");
  for (std::uint32_t at = lines->begin; at <= lines->end; at = source.line_at(at).end + 1) {
    const std::string_view line = source.text(source.line_at(at));
    const Span logical = logical_line_at(file_.tree(), at).span;
    // Indenting the rest of a string that runs over several lines would change it.
    const bool may_be_in_string = logical.begin < at && at < logical.end &&
                                  contains_any(source.text({logical.begin, at}), {R"(""")", "'''", "\\\n"});
    const bool stays = may_be_in_string || trim(line).empty() || !line.starts_with(outer);
    // Tabs and spaces that are mixed stay consistent only if each line is indented by as much.
    is_spoilt_ =
        is_spoilt_ || (stays && logical_line_at(file_.tree(), source.line_at(at).end).span.begin >= at);
    const auto code = static_cast<std::uint32_t>(at + outer.size());
    if (!stays) replace({code, code}, unit);
  }
  return *this;
}

std::string Editor::imported(std::string_view module, const Node& user) {
  const Node* last_import = nullptr;
  for (const Node* statement : file_.tree().root().children) {
    while (statement->kind == Syntax::Block && statement->children.size() == 1 &&
           (*statement)[0].kind == Syntax::Block)
      statement = statement->children[0];
    if (statement->kind != Syntax::Block || statement->span.end > user.span.begin) continue;
    for (const Node* import : statement->children) {
      if (import->kind != Syntax::Import && import->kind != Syntax::ImportFrom) continue;
      last_import = import;
      if (import->kind != Syntax::Import) continue;
      if (import->children[0] != nullptr ? import->text == module : leading_name(import->text) == module)
        return std::string(import->children[0] != nullptr ? (*import)[0].text : module);
    }
  }
  if (last_import != nullptr) {
    insert_after(*last_import, "import " + std::string(module));
  } else if (find_word(file_.tree().outline().masked, module) == std::string_view::npos) {
    const LogicalLine* line = &logical_line_at(file_.tree(), file_.tree().root()[0].span.begin);
    while (line != file_.tree().outline().lines.data() &&
           file_.tree().code((line - 1)->span).starts_with('@'))
      --line;
    replace({line->span.begin, line->span.begin},
            "import " + std::string(module) + "\n" + indent_at(line->span.begin));
  }
  return std::string(module);
}

std::optional<Fix> Editor::fix(Safety safety, std::string title) {
  std::ranges::stable_sort(edits_, {}, &Edit::span);
  const auto overlap = [](const Edit& a, const Edit& b) { return a.span.end > b.span.begin; };
  if (is_spoilt_ || edits_.empty() || std::ranges::adjacent_find(edits_, overlap) != edits_.end())
    return std::nullopt;
  return Fix{safety, std::move(title), std::move(edits_)};
}

}  // namespace torchleak
