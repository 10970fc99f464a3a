#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "project/project.hpp"
#include "syntax/survey.hpp"

namespace torchleak {

struct LinkedFile;

/// A unit of some file.
struct Part {
  LinkedFile* file = nullptr;
  std::uint32_t index = 0;
  /// The variable of the top level that a name came to, if it did.
  Word variable = 0;

  explicit operator bool() const { return file != nullptr; }
  bool operator==(const Part&) const = default;
  const Unit& unit() const;
  /// Its class; none for a unit outside one.
  Part owner() const { return unit().owner != Unit::kNone ? Part{file, unit().owner} : Part{}; }
};

/// What a unit may run: a function, a class's constructor, or a top level for one of its variables.
struct Edge {
  Part target;
  const Reference* reference = nullptr;
};

/// What is known of a class from its own words and its ancestors'.
struct Family {
  /// The class, then its ancestors in the project.
  std::vector<Part> lineage;
  bool is_network = false;
  /// A framework calls its methods: a data set or a Lightning module.
  bool is_driven = false;
  bool is_autograd_function = false;
  /// One of its methods runs a backward.
  bool trains = false;
};

struct LinkedFile {
  static constexpr std::size_t kNotesPerUnit = 8;

  explicit LinkedFile(const File& source)
      : file(source), survey(source.survey()), notes(survey.units.size()) {}

  const File& file;
  const Survey& survey;
  /// Room for what the user of the links works out about each unit.
  std::vector<std::array<std::atomic<sign::Set>, kNotesPerUnit>> notes;

 private:
  friend class Links;
  Once has_families_;
  Once has_links_;
  std::unordered_map<std::uint32_t, Family> families_;
  std::vector<Edge> links_;
  /// Where each unit's links begin, and then the end.
  std::vector<std::uint32_t> starts_;
  /// Each unit's signs, with those that take other files to see.
  std::vector<sign::Set> signs_;
};

inline const Unit& Part::unit() const { return file->survey.units[index]; }

/// Says whether a top-level package is a library, whose source is not read.
using IsLibrary = std::function<bool(std::string_view)>;

/// Which code may call which, by the files' words and imports alone. A file is read when something leads to
/// it. Safe to share between threads.
class Links {
 public:
  Links(const Project& project, IsLibrary is_library)
      : project_(project), is_library_(std::move(is_library)) {}

  LinkedFile& of(const File& file) const;
  std::span<const Edge> from(Part part) const;
  sign::Set own_signs(Part part) const;
  const Family& family_of(Part type) const;
  /// The method that an instance has under a name, leaving out the first `skipped` classes of its lineage.
  Part method(Part type, Word name, std::size_t skipped = 0) const;
  /// What a dotted name comes to at a file's top level; none when that is outside the project.
  Part resolve(const File& file, std::string_view dotted) const;
  /// False when no star import of the file, at any depth, can give the name.
  bool may_star_import(const File& file, std::string_view name) const;

 private:
  /// What a file's star imports give.
  struct Stars {
    /// The first file that binds each name.
    std::unordered_map<Word, const File*> sources;
    bool reach_library = false;
  };

  /// A unit or a module.
  struct Found {
    Part part;
    const PythonModule* module = nullptr;
    explicit operator bool() const { return part || module != nullptr; }
  };

  const PythonModule* imported(const File& file, Span name) const;
  Found global(const File& file, std::string_view name, int depth) const;
  Found member(const PythonModule& module, std::string_view name, int depth) const;
  Found star_imported(const File& file, std::string_view name, int depth) const;
  const Stars& stars_of(const File& file) const;
  Family make_family(Part type) const;
  void link(LinkedFile& file) const;
  void link_variable(LinkedFile& file, const Edge& use) const;
  void link_attributes(Part part, const std::vector<Part>& targets) const;

  const Project& project_;
  IsLibrary is_library_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<const File*, std::unique_ptr<LinkedFile>> files_;
  mutable std::unordered_map<const File*, Stars> stars_;
};

}  // namespace torchleak
