#include <chrono>
#include <memory>

#include "syntax/lowering.hpp"
#include "syntax/recent_parses.hpp"

extern "C" const TSLanguage* tree_sitter_python();

namespace torchleak {
namespace {

using Clock = std::chrono::steady_clock;
using ParseTree = std::unique_ptr<TSTree, decltype(&ts_tree_delete)>;

// Real files take milliseconds; error recovery on garbage can take minutes.
constexpr auto kParseDeadline = std::chrono::seconds(2);
// The deadline is checked between chunks, because the parser reports no progress inside a token.
constexpr std::size_t kChunkBytes = 4096;

struct Input {
  std::string_view text;
  Clock::time_point deadline = Clock::now() + kParseDeadline;
  bool expired = false;
};

const char* read_chunk(void* payload, std::uint32_t offset, TSPoint /*position*/, std::uint32_t* size) {
  auto& input = *static_cast<Input*>(payload);
  input.expired = input.expired || Clock::now() > input.deadline;
  const std::string_view chunk =
      input.expired || offset >= input.text.size() ? "" : input.text.substr(offset, kChunkBytes);
  *size = static_cast<std::uint32_t>(chunk.size());
  return chunk.data();
}

ParseTree parse(const std::string& text) {
  if (TSTree* known = copy_recent_parse(text)) return {known, ts_tree_delete};
  thread_local const std::unique_ptr<TSParser, decltype(&ts_parser_delete)> parser(ts_parser_new(),
                                                                                   ts_parser_delete);
  if (ts_parser_language(parser.get()) == nullptr) ts_parser_set_language(parser.get(), tree_sitter_python());
  Input input{text};
  ParseTree tree(ts_parser_parse(parser.get(), nullptr, {&input, read_chunk, TSInputEncodingUTF8, nullptr}),
                 ts_tree_delete);
  if (input.expired) tree.reset();
  if (tree) remember_parse(text, *tree);
  return tree;
}

std::uint32_t first_error(TSNode root) {
  TSTreeCursor cursor = ts_tree_cursor_new(root);
  TSNode node = root;
  while (!ts_node_is_error(node) && ts_tree_cursor_goto_first_child(&cursor)) {
    while (!ts_node_has_error(ts_tree_cursor_current_node(&cursor)) &&
           ts_tree_cursor_goto_next_sibling(&cursor)) {
    }
    if (!ts_node_has_error(ts_tree_cursor_current_node(&cursor))) break;
    node = ts_tree_cursor_current_node(&cursor);
  }
  ts_tree_cursor_delete(&cursor);
  return ts_node_start_byte(node);
}

}  // namespace

Lowered parse_and_lower(const Excerpt& excerpt, std::string_view source, std::pmr::memory_resource& arena) {
  const ParseTree tree = parse(excerpt.text());
  if (!tree) return {.error_offset = excerpt.file_offset(0)};
  const TSNode root = ts_tree_root_node(tree.get());
  if (ts_node_has_error(root)) return {.error_offset = excerpt.file_offset(first_error(root))};
  return Lowering(excerpt, source, arena).lower(root);
}

Lowered Lowering::lower(TSNode root) {
  const Node* body = block(root);
  if (error_offset_) return {.error_offset = *error_offset_};
  return {.block = body, .yields = yields_};
}

TSNode Lowering::field(TSNode node, std::string_view name) {
  return ts_node_child_by_field_name(node, name.data(), static_cast<std::uint32_t>(name.size()));
}

std::vector<TSNode> Lowering::named_children(TSNode node) {
  std::vector<TSNode> children;
  if (ts_node_is_null(node)) return children;
  // Indexing is quadratic on wide nodes.
  TSTreeCursor cursor = ts_tree_cursor_new(node);
  for (bool more = ts_tree_cursor_goto_first_child(&cursor); more;
       more = ts_tree_cursor_goto_next_sibling(&cursor)) {
    const TSNode child = ts_tree_cursor_current_node(&cursor);
    if (ts_node_is_named(child) && !ts_node_is_extra(child)) children.push_back(child);
  }
  ts_tree_cursor_delete(&cursor);
  return children;
}

Span Lowering::span(TSNode node) const {
  const std::uint32_t begin = excerpt_.file_offset(ts_node_start_byte(node));
  return {begin, std::max(begin, excerpt_.file_offset(ts_node_end_byte(node)))};
}

std::string_view Lowering::text(TSNode node) const {
  if (ts_node_is_null(node)) return {};
  const Span where = span(node);
  return source_.substr(where.begin, where.end - where.begin);
}

Nodes Lowering::store(const NodeList& nodes) {
  if (nodes.empty()) return {};
  const Node** stored = std::pmr::polymorphic_allocator<>(&arena_).allocate_object<const Node*>(nodes.size());
  std::ranges::copy(nodes, stored);
  return {stored, nodes.size()};
}

const Node* Lowering::make(Syntax kind, Span where, const NodeList& children, std::string_view text) {
  return std::pmr::polymorphic_allocator<>(&arena_).new_object<Node>(
      Node{kind, where, text, store(children)});
}

}  // namespace torchleak
