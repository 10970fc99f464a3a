#pragma once

#include "lsp/documents.hpp"
#include "lsp/rpc.hpp"

namespace torchleak::lsp {

/// A part of a message's parameters, which may be absent. Reading it as what it is not throws an RpcError
/// that names it.
class Field {
 public:
  explicit Field(const json& value, std::string name = "params") : value_(&value), name_(std::move(name)) {}

  Field operator[](const char* key) const;
  bool is_present() const { return !value_->is_null(); }
  bool is_true() const { return *value_ == true; }
  /// Whether it is a list with this item.
  bool lists(const json& item) const;
  const json& raw() const { return *value_; }

  const std::string& text() const;
  std::int64_t integer() const;
  std::uint32_t count() const;
  std::vector<Field> items() const;
  std::vector<Field> items_if_present() const { return is_present() ? items() : std::vector<Field>(); }
  const Field& object() const;

 private:
  [[noreturn]] void expected(const std::string& type) const;

  const json* value_;
  std::string name_;
};

Capabilities read_capabilities(const Field& capabilities);
Position read_position(const Field& position);
Buffer read_buffer(const Field& text_document);
BufferChange read_buffer_change(const Field& text_document, const Field& changes);
NotebookChange read_notebook(const Field& params);
NotebookChange read_notebook_change(const Field& change);
CodeActionQuery read_code_action_query(const Field& params);

}  // namespace torchleak::lsp
