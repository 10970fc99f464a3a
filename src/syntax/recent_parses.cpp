#include "syntax/recent_parses.hpp"

#include <tree_sitter/api.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace torchleak {
namespace {

// Other documents are checked between two keystrokes.
constexpr std::size_t kChecksKept = 16;
// A tree is about 50 times the size of its text.
constexpr std::size_t kMostTextBytes = std::size_t{512} << 10U;

struct Kept {
  std::unique_ptr<TSTree, decltype(&ts_tree_delete)> tree;
  std::size_t last_check = 0;
};

struct Recent {
  std::atomic<std::size_t> check = 0;
  std::mutex mutex;
  std::unordered_map<std::string, Kept> by_text;
  std::size_t text_bytes = 0;
};

Recent& recent() {
  static Recent instance;
  return instance;
}

}  // namespace

void keep_recent_parses() {
  Recent& all = recent();
  const std::scoped_lock lock(all.mutex);
  ++all.check;
  std::erase_if(all.by_text, [&](const auto& entry) {
    const bool is_old = entry.second.last_check + kChecksKept < all.check;
    if (is_old) all.text_bytes -= entry.first.size();
    return is_old;
  });
}

TSTree* copy_recent_parse(const std::string& text) {
  Recent& all = recent();
  if (all.check == 0) return nullptr;
  const std::scoped_lock lock(all.mutex);
  const auto found = all.by_text.find(text);
  if (found == all.by_text.end()) return nullptr;
  found->second.last_check = all.check;
  return ts_tree_copy(found->second.tree.get());
}

void remember_parse(const std::string& text, const TSTree& tree) {
  Recent& all = recent();
  if (all.check == 0) return;
  const std::scoped_lock lock(all.mutex);
  if (all.text_bytes + text.size() > kMostTextBytes) return;
  if (all.by_text.try_emplace(text, Kept{{ts_tree_copy(&tree), ts_tree_delete}, all.check}).second)
    all.text_bytes += text.size();
}

}  // namespace torchleak
