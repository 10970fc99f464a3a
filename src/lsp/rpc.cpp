#include "lsp/rpc.hpp"

#include "lsp/json_text.hpp"
#include "source/unicode.hpp"

namespace torchleak::lsp {
namespace {

// Copying and printing JSON values recurse.
constexpr std::size_t kMaxNesting = 200;
constexpr int kErrorMessage = 1;
constexpr int kWarningMessage = 2;

Message invalid(ErrorCode code, const std::string& cause, json id = nullptr) {
  return {.id = std::move(id), .error = RpcError(code, cause)};
}

Message as_message(json body) {
  if (!body.is_object()) return invalid(ErrorCode::InvalidRequest, "a message must be a JSON object");
  const bool has_id = body.contains("id");
  if (!body.contains("method") && has_id && (body.contains("result") || body.contains("error")))
    return {Message::Kind::Response};
  json& id = body["id"];
  if (has_id && !id.is_string() && !id.is_number_integer())
    return invalid(ErrorCode::InvalidRequest, "`id` must be an integer or a string");
  if (body["jsonrpc"] != "2.0") return invalid(ErrorCode::InvalidRequest, "`jsonrpc` must be \"2.0\"", id);
  if (!body["method"].is_string()) return invalid(ErrorCode::InvalidRequest, "`method` must be a string", id);
  return {has_id ? Message::Kind::Request : Message::Kind::Notification, std::move(id),
          body["method"].get<std::string>(), std::move(body["params"])};
}

/// Editors make a link of `[text](target)` even in a plain message, and ours can quote the user's files.
std::string without_links(std::string text) {
  for (std::size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at))
    text.insert(at + 1, " ");
  return text;
}

}  // namespace

Message parse_message(Frame frame) {
  if (frame.kind == Frame::Kind::Oversized) return invalid(ErrorCode::InvalidRequest, frame.text);
  if (frame.kind == Frame::Kind::Malformed) return invalid(ErrorCode::ParseError, frame.text);
  if (nesting_of(frame.text) > kMaxNesting)
    return invalid(ErrorCode::ParseError, "the JSON nests more than 200 levels deep");
  replace_lone_surrogates(frame.text);
  try {
    return as_message(json::parse(frame.text));
  } catch (const json::parse_error& error) {
    return invalid(ErrorCode::ParseError, "the JSON is invalid at byte " + std::to_string(error.byte));
  } catch (const json::out_of_range&) {
    return invalid(ErrorCode::ParseError, "the JSON holds a number that is out of range");
  }
}

void Outbox::send(json message) {
  message["jsonrpc"] = "2.0";
  // Messages quote source files and paths, which need not be UTF-8.
  bytes_ += framed(message.dump(-1, ' ', false, json::error_handler_t::replace));
}

void Outbox::respond(const json& id, json result) { send({{"id", id}, {"result", std::move(result)}}); }

void Outbox::refuse(const json& id, const RpcError& error) {
  send({{"id", id}, {"error", {{"code", static_cast<int>(error.code)}, {"message", error.what()}}}});
}

void Outbox::notify(std::string_view method, json params) {
  send({{"method", method}, {"params", std::move(params)}});
}

void Outbox::request(std::string_view method, json params) {
  json message = {{"id", ++requests_}, {"method", method}};
  if (!params.is_null()) message["params"] = std::move(params);
  send(std::move(message));
}

void Outbox::show_error(const std::string& message) {
  notify("window/showMessage",
         {{"type", kErrorMessage}, {"message", "torchleak-lint: " + without_links(printable(message))}});
}

void Outbox::log(const std::string& message) {
  notify("window/logMessage", {{"type", kWarningMessage}, {"message", printable(message)}});
}

}  // namespace torchleak::lsp
