#include "project/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

namespace torchleak {
namespace {

// The interpreter recurses through the user's calls, blocks and expressions, and std::thread's stack can be
// as small as 128 KiB.
constexpr std::size_t kStackBytes = std::size_t{64} << 20U;

thread_local bool is_worker = false;

struct Queue {
  std::size_t count;
  const std::function<void(std::size_t)>* work;
  std::atomic<std::size_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
};

void drain(Queue& queue) {
  try {
    for (std::size_t i = queue.next++; i < queue.count; i = queue.next++) (*queue.work)(i);
  } catch (...) {
    std::call_once(queue.failed, [&] { queue.failure = std::current_exception(); });
  }
}

void* run_worker(void* queue) {
  is_worker = true;
  drain(*static_cast<Queue*>(queue));
  return nullptr;
}

}  // namespace

void parallel_for(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work) {
  Queue queue{count, &work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  std::vector<pthread_t> threads;
  for (std::size_t i = 0; !is_worker && i < std::min<std::size_t>(count, jobs); ++i) {
    pthread_t thread{};
    if (pthread_create(&thread, &attributes, run_worker, &queue) == 0) threads.push_back(thread);
  }
  pthread_attr_destroy(&attributes);
  if (threads.empty()) drain(queue);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  if (queue.failure) std::rethrow_exception(queue.failure);
}

}  // namespace torchleak
