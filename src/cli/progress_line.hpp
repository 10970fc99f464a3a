#pragma once

#include <chrono>
#include <mutex>
#include <ostream>

namespace torchleak {

/// Counts files on one line of a terminal, once a run has lasted long enough for someone to wonder.
class ProgressLine {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressLine(std::ostream& terminal, Clock::duration delay = std::chrono::seconds(1))
      : terminal_(terminal), next_(Clock::now() + delay) {}

  /// Safe to call from any thread.
  void show(std::size_t done, std::size_t total);
  void clear();

 private:
  std::ostream& terminal_;
  Clock::time_point next_;
  bool is_shown_ = false;
  std::mutex mutex_;
};

}  // namespace torchleak
