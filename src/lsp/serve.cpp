#include "lsp/serve.hpp"

namespace torchleak {

int serve_lsp(const Overrides&, unsigned, std::string_view) {
  throw UsageError("this build has no language server");
}

}  // namespace torchleak
