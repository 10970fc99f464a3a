#include "cli/progress_line.hpp"

#include <utility>

namespace torchleak {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(100);
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

void ProgressLine::show(std::size_t done, std::size_t total) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < next_) return;
  next_ = Clock::now() + kInterval;
  is_shown_ = true;
  terminal_ << kEraseLine << "Checking " << done << " of " << total << " files" << std::flush;
}

void ProgressLine::clear() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_shown_, false)) terminal_ << kEraseLine << std::flush;
}

}  // namespace torchleak
