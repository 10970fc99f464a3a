#include "lsp/delivery.hpp"

#include <algorithm>

#include "lsp/results.hpp"
#include "lsp/uri.hpp"

namespace torchleak::lsp {
namespace {

// A keystroke that comes during a step waits for it to end.
constexpr std::size_t kAffectedPerStep = 4;

std::vector<Diagnostic> diagnostics_in(const Report& report, const Buffer& buffer) {
  std::vector<Diagnostic> list;
  std::ranges::copy_if(report.diagnostics, std::back_inserter(list),
                       [&](const Diagnostic& diagnostic) { return diagnostic.location.uri == buffer.uri; });
  return list;
}

}  // namespace

void Delivery::disk_changed() {
  checker_.drop_reports();
  if (client_.pulls_diagnostics && !client_.refreshes_diagnostics) return;
  for (const auto& [uri, document] : documents_.all()) affected_.insert(uri);
}

void Delivery::document_changed(const std::string& uri) {
  const auto found = documents_.all().find(normal_uri(uri));
  if (found == documents_.all().end()) return;
  disk_changed();
  if (!client_.pulls_diagnostics) edited_.insert(found->first);
  if (found->second.is_notebook) withdraw_closed();
}

void Delivery::document_closed() {
  disk_changed();
  withdraw_closed();
}

void Delivery::settings_changed() {
  disk_changed();
  if (client_.pulls_diagnostics) ask_for_refresh();
}

void Delivery::look_at_settings() {
  if (checker_.settings_changed()) settings_changed();
}

void Delivery::withdraw_closed() {
  std::set<std::string_view> open;
  for (const auto& [uri, document] : documents_.all()) {
    for (const auto& [key, buffer] : document.buffers) open.insert(buffer.uri);
  }
  std::erase_if(delivered_, [&](const auto& entry) {
    if (open.contains(entry.first)) return false;
    if (!client_.pulls_diagnostics) push(entry.first, std::nullopt, {});
    return true;
  });
}

Backlog Delivery::backlog() const {
  return !edited_.empty() ? Backlog::Edited : !affected_.empty() ? Backlog::Affected : Backlog::None;
}

void Delivery::work() {
  std::set<std::string> due = std::exchange(edited_, {});
  if (due.empty()) {
    while (!affected_.empty() && due.size() < kAffectedPerStep)
      due.insert(affected_.extract(affected_.begin()));
  }
  std::vector<const Document*> batch;
  for (const std::string& uri : due) {
    affected_.erase(uri);
    if (const auto found = documents_.all().find(uri); found != documents_.all().end())
      batch.push_back(&found->second);
  }
  checker_.prepare(batch);
  bool needs_refresh = false;
  for (const Document* document : batch) {
    if (!client_.pulls_diagnostics) push_changes(*document);
    needs_refresh = needs_refresh || (client_.pulls_diagnostics && has_outdated_pull(*document));
  }
  if (needs_refresh) ask_for_refresh();
}

const std::vector<Diagnostic>* Delivery::delivered_for(const Buffer& buffer) const {
  const auto known = delivered_.find(buffer.uri);
  return known != delivered_.end() && known->second.revision == buffer.revision ? &known->second.diagnostics
                                                                                : nullptr;
}

void Delivery::push_changes(const Document& document) {
  for (const auto& [key, buffer] : document.buffers) {
    std::vector<Diagnostic> list = diagnostics_in(checker_.report(document), buffer);
    if (const auto* known = delivered_for(buffer); known != nullptr && *known == list) continue;
    push(buffer.uri, buffer.version, list);
    delivered_[buffer.uri] = {buffer.revision, std::move(list)};
  }
}

/// For text that it has changed itself, the client pulls without being asked.
bool Delivery::has_outdated_pull(const Document& document) {
  return std::ranges::any_of(document.buffers, [&](const auto& entry) {
    const std::vector<Diagnostic>* known = delivered_for(entry.second);
    return known != nullptr && *known != diagnostics_in(checker_.report(document), entry.second);
  });
}

std::vector<Diagnostic> Delivery::pull(const Report& report, const Buffer& buffer) {
  std::vector<Diagnostic> list = diagnostics_in(report, buffer);
  if (documents_.holding(buffer.uri) != nullptr) delivered_[buffer.uri] = {buffer.revision, list};
  return list;
}

void Delivery::push(const std::string& uri, std::optional<std::int64_t> version,
                    const std::vector<Diagnostic>& list) {
  json params = {{"uri", uri}, {"diagnostics", to_json(list, client_)}};
  if (version && client_.diagnostic_versions) params["version"] = *version;
  outbox_.notify("textDocument/publishDiagnostics", std::move(params));
}

void Delivery::ask_for_refresh() {
  // One request covers every document.
  if (client_.refreshes_diagnostics) outbox_.request("workspace/diagnostic/refresh");
  affected_.clear();
}

}  // namespace torchleak::lsp
