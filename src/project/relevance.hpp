#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "project/project.hpp"

namespace torchleak {

/// Which functions and classes of a project could give a finding, judged by their words and by the words of
/// what they call. The others are parsed only if something relevant calls them. Safe to share between
/// threads.
class Relevance {
 public:
  /// `Faint` is a possible forward pass or store, and nothing else.
  enum class Level : std::uint8_t { None, Faint, Clear };

  /// An offset in a function or a class, or at the top level.
  using Spot = std::pair<const File*, std::uint32_t>;

  /// `is_library` says which top-level packages are not read. Calls to `empty_cache` are everywhere, so they
  /// count only when `counts_cleanup`.
  Relevance(const Project& project, std::function<bool(std::string_view)> is_library, bool counts_cleanup);
  Relevance(const Relevance&) = delete;
  Relevance& operator=(const Relevance&) = delete;
  ~Relevance();

  /// That of the function or class around an offset.
  Level level(const File& file, std::uint32_t offset) const;
  /// Whether anything in the file is relevant.
  bool covers(const File& file) const;
  /// Whether its top level is, which can make any of its functions matter.
  bool is_script(const File& file) const;
  /// Whether the function around an offset, or one that it calls, may train, switch modes, or make a network.
  bool leads_to_training(const File& file, std::uint32_t offset) const;
  /// Whether it makes a network, itself or in a function that it calls directly.
  bool makes_network(const File& file, std::uint32_t offset) const;
  /// False when no star import of the file, at any depth, can give the name.
  bool may_star_import(const File& file, std::string_view name) const;
  /// Those of `files` that name the function at one of the spots, or make an instance that has it.
  std::vector<const File*> callers_among(const std::vector<const File*>& files,
                                         const std::vector<Spot>& functions) const;

 private:
  class Judge;
  std::unique_ptr<Judge> judge_;
};

}  // namespace torchleak
