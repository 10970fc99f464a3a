#pragma once

#include <cstddef>

namespace torchleak {

/// Bounds the values that this thread's questions about a trace may visit while it lives. Some questions
/// compare every pair of forwards, which generated code can make endless. A count, unlike a clock, gives the
/// same findings on every machine.
class Effort {
 public:
  struct Exhausted {};

  explicit Effort(std::size_t visits) { left_ = visits; }
  Effort(const Effort&) = delete;
  Effort& operator=(const Effort&) = delete;
  ~Effort() { left_ = kUnbounded; }

  /// Throws Exhausted.
  static void spend(std::size_t visits = 1) {
    if (visits > left_) throw Exhausted{};
    left_ -= visits;
  }

 private:
  static constexpr std::size_t kUnbounded = ~std::size_t{0};
  static inline thread_local std::size_t left_ = kUnbounded;
};

}  // namespace torchleak
