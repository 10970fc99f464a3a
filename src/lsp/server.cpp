#include "lsp/server.hpp"

#include <map>

#include "lsp/results.hpp"
#include "lsp/session.hpp"

namespace torchleak::lsp {

struct Server::State {
  Overrides overrides;
  unsigned jobs = 1;
  std::string version;
  FrameReader reader;
  Outbox outbox;
  /// Set from `initialize` until `shutdown`.
  std::optional<Session> session;
  std::optional<std::int64_t> client_process;
  bool is_shut_down = false;
  bool was_told_to_exit = false;

  json initialize(const Field& params) {
    if (session) throw RpcError(ErrorCode::InvalidRequest, "the server is initialized already");
    const Field process = params.object()["processId"];
    client_process = process.is_present() ? std::optional(process.integer()) : std::nullopt;
    return initialize_result(version, session.emplace(params, overrides, jobs, outbox).client());
  }

  json answer(const Message& request, bool is_cancelled) {
    if (is_shut_down) throw RpcError(ErrorCode::InvalidRequest, "the server is shut down");
    if (request.method == "initialize") return initialize(Field(request.params));
    if (!session) throw RpcError(ErrorCode::ServerNotInitialized, "`initialize` must come first");
    if (is_cancelled && request.method != "shutdown")
      throw RpcError(ErrorCode::RequestCancelled, "the request was cancelled");
    // An answer should not speak of findings that the client has yet to be told of.
    if (session->delivery().backlog() == Backlog::Edited) session->delivery().work();
    if (request.method != "shutdown") return session->answer(request.method, Field(request.params));
    session.reset();
    is_shut_down = true;
    return nullptr;
  }

  void handle_request(const Message& request, bool is_cancelled) {
    try {
      outbox.respond(request.id, answer(request, is_cancelled));
    } catch (const RpcError& error) {
      outbox.refuse(request.id, error);
    } catch (const std::exception& error) {
      outbox.refuse(request.id, RpcError(ErrorCode::InternalError, error.what()));
    }
  }

  void handle_notification(const Message& notification) {
    if (notification.method == "exit") was_told_to_exit = true;
    try {
      if (session) session->take(notification.method, Field(notification.params));
    } catch (const std::exception& error) {
      outbox.log(notification.method + " was ignored: " + error.what());
    }
  }
};

Server::Server(Overrides overrides, unsigned jobs, std::string_view version)
    : state_(std::make_unique<State>()) {
  state_->overrides = std::move(overrides);
  state_->jobs = jobs;
  state_->version = version;
}

Server::~Server() = default;

void Server::receive(std::string_view bytes) {
  state_->reader.feed(bytes);
  std::vector<Message> messages;
  while (std::optional<Frame> frame = state_->reader.next())
    messages.push_back(parse_message(std::move(*frame)));

  // A client that pulls cancels its last request with each new edit. Reading ahead saves those checks.
  std::map<json, std::size_t> cancelled_at;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].method != "$/cancelRequest") continue;
    const Field id = Field(messages[i].params)["id"];
    if (id.raw().is_string() || id.raw().is_number_integer()) cancelled_at[id.raw()] = i;
  }
  for (std::size_t i = 0; i < messages.size() && !state_->was_told_to_exit; ++i) {
    const Message& message = messages[i];
    const auto cancel = cancelled_at.find(message.id);
    switch (message.kind) {
      case Message::Kind::Request:
        state_->handle_request(message, cancel != cancelled_at.end() && cancel->second > i);
        break;
      case Message::Kind::Notification: state_->handle_notification(message); break;
      case Message::Kind::Invalid: state_->outbox.refuse(message.id, *message.error); break;
      case Message::Kind::Response: break;
    }
  }
}

std::string Server::take_output() { return state_->outbox.take(); }

Backlog Server::backlog() const {
  return state_->session ? state_->session->delivery().backlog() : Backlog::None;
}

void Server::work() {
  if (state_->session) state_->session->delivery().work();
}

void Server::look_at_settings() {
  if (state_->session) state_->session->delivery().look_at_settings();
}

std::optional<std::int64_t> Server::client_process() const { return state_->client_process; }
bool Server::was_told_to_exit() const { return state_->was_told_to_exit; }
int Server::exit_code() const { return state_->is_shut_down ? 0 : 1; }

}  // namespace torchleak::lsp
