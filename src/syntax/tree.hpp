#pragma once

#include <memory_resource>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "syntax/lower.hpp"
#include "syntax/node.hpp"
#include "syntax/prepass.hpp"

namespace torchleak {

struct SyntaxError {
  std::uint32_t offset = 0;
  std::string cause;
  /// What goes unchecked because of it.
  Span region;
  std::string_view function;
};

/// One file's syntax. Function bodies are parsed when first asked for. Safe to share between threads.
class Tree {
 public:
  Tree(const SourceFile& source, const Outline& outline);

  const Outline& outline() const { return outline_; }
  const Node& root() const { return root_; }
  /// A Broken node when the body does not parse.
  const Node& body(const Function& function) const;
  /// Code without its comments and string contents.
  std::string_view code(Span span) const { return outline_.code(span); }

  /// The statements that bind `name` at the top level, inside `if` and `try` too; "*" gives star imports.
  Nodes bindings(std::string_view name) const;
  /// Parses every body to find them.
  std::vector<SyntaxError> errors() const;

 private:
  using Lines = std::span<const LogicalLine>;

  std::string_view first_word(const LogicalLine& line) const;
  Lowered parse(Lines lines, bool with_bodies) const;
  const Node* broken(Lines lines, std::uint32_t error_offset, std::string_view function) const;
  std::vector<Lines> split_statements(Lines lines) const;
  void parse_each_statement();
  bool parse_sound_members(Lines statement);
  void index(const Node& statement);
  void index_target(const Node& target, const Node& statement);

  const SourceFile& source_;
  const Outline& outline_;
  std::vector<const Node*> statements_;
  Node root_{.kind = Syntax::Block};
  std::unordered_map<std::string_view, std::vector<const Node*>> bindings_;

  mutable std::mutex mutex_;
  mutable std::pmr::monotonic_buffer_resource arena_;
  mutable std::vector<SyntaxError> errors_;
};

}  // namespace torchleak
