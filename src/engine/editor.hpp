#pragma once

#include <optional>
#include <string>

#include "engine/finding.hpp"

namespace torchleak {

/// Collects the edits of one fix. An edit that cannot be made cleanly, such as a new line after one of two
/// statements that share a line, spoils the whole fix.
class Editor {
 public:
  explicit Editor(const File& file) : file_(file) {}

  std::string text(const Node& node) const { return std::string(file_.source().text(node.span)); }

  Editor& replace(Span span, std::string text);
  Editor& append(const Node& expression, std::string text) {
    return replace({expression.span.end, expression.span.end}, std::move(text));
  }
  Editor& insert_before(const Node& statement, const std::string& line);
  Editor& insert_after(const Node& statement, const std::string& line);
  Editor& remove(const Node& statement);
  Editor& remove_argument(const Node& call, const Node& argument);
  /// Puts a statement in a block under `header`: the one just before it, or a new one.
  Editor& wrap(const Node& statement, const std::string& header);
  /// The name under which the top level has a module by the time of `user`. Imports it if need be.
  std::string imported(std::string_view module, const Node& user);

  std::optional<Fix> fix(Safety safety, std::string title);

 private:
  /// The physical lines of a statement, without the last line break. Nothing when it shares one.
  std::optional<Span> own_lines(const Node& statement);
  std::string indent_at(std::uint32_t offset) const;
  std::string indent_unit() const;
  bool follows_block(const Node& statement, const std::string& header, const std::string& indent) const;

  const File& file_;
  std::vector<Edit> edits_;
  bool is_spoilt_ = false;
};

/// `a`, `a.b` or `a["b"].c`: an expression that can be written a second time.
bool is_reference(const Node& node);

/// A call's keyword argument, or null.
const Node* keyword_of(const Node& call, std::string_view name);

}  // namespace torchleak
