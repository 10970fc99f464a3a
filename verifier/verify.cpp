#include "verifier/verify.hpp"

#include "engine/selection.hpp"

namespace torchleak {

std::string file_to_verify(const std::string&) { throw UsageError("this build has no verifier"); }

void verify(Analysis&, const Workspace&, const VerifyOptions&, std::ostream&) {
  throw UsageError("this build has no verifier");
}

}  // namespace torchleak
