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

}  // namespace torchleak
