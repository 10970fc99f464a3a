#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/workspace.hpp"

namespace torchleak::lsp {

/// The checks that are put off until the client falls quiet.
enum class Backlog : std::uint8_t {
  None,
  /// Open documents that a change elsewhere may bear on.
  Affected,
  Edited,
};

/// The language server as bytes in and bytes out. It knows nothing of streams or clocks.
class Server {
 public:
  Server(Overrides overrides, unsigned jobs, std::string_view version);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Takes any piece of the client's stream, and handles the messages that it completes.
  void receive(std::string_view bytes);
  /// What there is to send since the last call.
  std::string take_output();

  Backlog backlog() const;
  /// Does one step of the backlog.
  void work();
  /// Notices changes to settings files, for clients that do not watch them.
  void look_at_settings();

  /// The process whose end should end the server too.
  std::optional<std::int64_t> client_process() const;
  bool was_told_to_exit() const;
  /// 0 after `shutdown`, else 1.
  int exit_code() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace torchleak::lsp
