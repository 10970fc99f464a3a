#pragma once

#include "lsp/delivery.hpp"
#include "lsp/locator.hpp"
#include "lsp/params.hpp"

namespace torchleak::lsp {

/// The methods that a client may use between `initialize` and `shutdown`.
class Session {
 public:
  /// All three throw RpcError.
  Session(const Field& initialize_params, const Overrides& overrides, unsigned jobs, Outbox& outbox);
  json answer(const std::string& method, const Field& params);
  void take(const std::string& method, const Field& params);

  const Capabilities& client() const { return client_; }
  Delivery& delivery() { return delivery_; }

 private:
  /// Null when the request is about no Python document.
  json with_report(const Field& params,
                   const std::function<json(const Report&, const Buffer&, Locator&)>& respond);
  json execute_command(const Field& params);
  void close(const std::string& uri);

  Outbox& outbox_;
  Capabilities client_;
  Documents documents_;
  Checker checker_;
  Delivery delivery_;
};

}  // namespace torchleak::lsp
