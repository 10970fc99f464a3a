#pragma once

#include <map>
#include <set>

#include "lsp/checker.hpp"
#include "lsp/rpc.hpp"
#include "lsp/server.hpp"

namespace torchleak::lsp {

/// Keeps the client's diagnostics up to date: by pushing them, or by asking a client that pulls to pull
/// again.
class Delivery {
 public:
  Delivery(const Documents& documents, Checker& checker, const Capabilities& client, Outbox& outbox)
      : documents_(documents), checker_(checker), client_(client), outbox_(outbox) {}

  void document_changed(const std::string& uri);
  void document_closed();
  void disk_changed();
  void settings_changed();
  /// Not every client watches files.
  void look_at_settings();

  Backlog backlog() const;
  /// Checks the edited documents, or else a few of the others.
  void work();
  std::vector<Diagnostic> pull(const Report& report, const Buffer& buffer);

 private:
  struct Delivered {
    std::uint64_t revision = 0;
    std::vector<Diagnostic> diagnostics;
  };

  void withdraw_closed();
  /// Null when the client has none for the buffer's present text.
  const std::vector<Diagnostic>* delivered_for(const Buffer& buffer) const;
  void push_changes(const Document& document);
  bool has_outdated_pull(const Document& document);
  void push(const std::string& uri, std::optional<std::int64_t> version, const std::vector<Diagnostic>& list);
  void ask_for_refresh();

  const Documents& documents_;
  Checker& checker_;
  const Capabilities& client_;
  Outbox& outbox_;
  /// The documents that wait for a check, by normal URI.
  std::set<std::string> edited_;
  std::set<std::string> affected_;
  /// What the client has, by its own URI for each buffer.
  std::map<std::string, Delivered> delivered_;
};

}  // namespace torchleak::lsp
