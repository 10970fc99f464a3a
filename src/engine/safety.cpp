#include "engine/safety.hpp"

#include <algorithm>

namespace torchleak {

void decide_safety(Fix& fix, std::span<const Premise> premises, const File& edited) {
  fix.safety = Safety::Unsafe;
  if (premises.empty()) return;
  const Premise& weakest = *std::ranges::min_element(premises, {}, &Premise::basis);
  if (weakest.basis == Basis::Seen) {
    fix.safety = Safety::Safe;
    return;
  }
  const File& file = *weakest.where.file;
  fix.doubt = weakest.doubt + " (" + (&file != &edited ? file.path().filename().string() + ", " : "") +
              line_in_words(file, weakest.where->span.begin) + ")";
}

void limit_to_basis(Finding& finding) {
  if (finding.assumptions.empty()) return;
  finding.severity = std::min(finding.severity, Severity::Warning);
  if (!finding.fix || finding.fix->safety == Safety::Unsafe) return;
  finding.fix->safety = Safety::Unsafe;
  finding.fix->doubt = "the finding assumes that " + finding.assumptions[0];
}

}  // namespace torchleak
