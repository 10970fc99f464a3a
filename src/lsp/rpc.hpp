#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "lsp/framing.hpp"

namespace torchleak::lsp {

using nlohmann::json;

enum class ErrorCode : std::int32_t {
  ParseError = -32700,
  InvalidRequest = -32600,
  MethodNotFound = -32601,
  InvalidParams = -32602,
  InternalError = -32603,
  ServerNotInitialized = -32002,
  RequestCancelled = -32800,
};

class RpcError : public std::runtime_error {
 public:
  RpcError(ErrorCode error_code, const std::string& message)
      : std::runtime_error(message), code(error_code) {}

  ErrorCode code;
};

/// A JSON-RPC message from the client.
struct Message {
  enum class Kind : std::uint8_t { Request, Notification, Response, Invalid };
  Kind kind = Kind::Invalid;
  json id;
  std::string method;
  json params;
  /// Set when it is invalid.
  std::optional<RpcError> error;
};

Message parse_message(Frame frame);

/// Collects the bytes for the client.
class Outbox {
 public:
  void respond(const json& id, json result);
  void refuse(const json& id, const RpcError& error);
  void notify(std::string_view method, json params);
  /// The answer is of no use to us, and is not waited for.
  void request(std::string_view method, json params = nullptr);

  void show_error(const std::string& message);
  void log(const std::string& message);

  std::string take() { return std::exchange(bytes_, {}); }

 private:
  void send(json message);

  std::string bytes_;
  std::int64_t requests_ = 0;
};

}  // namespace torchleak::lsp
