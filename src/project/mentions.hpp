#pragma once

#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "project/project.hpp"

namespace torchleak {

/// Searches of the project's text, for code whose callers the interpreter could not connect (a registry, a
/// callback, a model built from a config). They match by name, so they only ever give reasons to stay silent.
class Mentions {
 public:
  explicit Mentions(const Project& project) : project_(project) {}

  /// Some call of this name sits under `no_grad`, or in a function for which the same holds.
  /// Given the `home` of a function that is no method, a file that defines its own does not count.
  bool may_run_without_grad(std::string_view function, const File* home) const {
    return may_run_without_grad(function, home, 0);
  }
  /// The project defines this method, and no definition switches autograd off or runs a backward.
  bool is_defined_with_grad(std::string_view method) const;
  /// Outside constructors and outside `except`, something replaces, empties or detaches this name.
  bool may_be_reset(std::string_view name, const File& file, Span except) const;
  /// Something calls `name.method(` on an attribute or variable of this name.
  bool has_call(std::string_view name, std::string_view method) const;
  bool has_word(std::string_view word) const;

 private:
  struct Mention {
    const File* file;
    const LogicalLine* line;
    /// The rest of the logical line on each side.
    std::string_view before;
    std::string_view after;
  };

  const std::vector<Mention>& find(std::string_view word) const;
  /// The classes whose methods can run on an instance of `type`: its subclasses, and all their bases.
  std::set<std::string_view> family_of(std::string_view type) const;
  bool may_run_without_grad(std::string_view function, const File* home, int depth) const;

  const Project& project_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, std::vector<Mention>> found_;
  mutable std::unordered_map<std::string, bool> has_word_;
};

}  // namespace torchleak
