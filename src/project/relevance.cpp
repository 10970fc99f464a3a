#include "project/relevance.hpp"

#include <algorithm>
#include <utility>

#include "project/parallel.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

using Index = std::uint32_t;
using Level = Relevance::Level;

/// A project with less code than this is analysed whole, since skipping would save little.
constexpr std::size_t kSmallProjectBytes = 200'000;
/// How many calls away a possible forward pass still counts, and an effect.
constexpr int kFaintReach = 2;
constexpr int kEffectReach = 4;

/// A unit of the project, and what is known of it so far.
struct Part {
  const Unit* unit;
  Index file;
  /// Its class, or Unit::kNone.
  Index owner;
  /// Its own and its callees'. For a class, what making an instance gives the caller.
  sign::Set signs;
  bool is_network = false;
  /// A framework calls it: a data set, a Lightning module or an autograd function.
  bool is_driven = false;
  bool reads_items = false;
  std::vector<Index> callees;
};

/// The project's calls, matched by name. A name counts only in a file that imports its function, class or
/// module.
class CallGraph {
 public:
  CallGraph(const Project& project, unsigned jobs) : files_(project.members()) {
    for (const File* file : files_) add(*file);
    std::ranges::sort(by_name_);
    parallel_for(files_.size(), jobs, [&](std::size_t file) { link_bases(static_cast<Index>(file)); });
    inherit_roles();
    parallel_for(files_.size(), jobs, [&](std::size_t file) { link_calls(static_cast<Index>(file)); });
  }

  std::vector<Part> parts;
  /// Where each file's parts begin, and then the end.
  std::vector<Index> starts{0};

 private:
  void add(const File& file) {
    const Index start = starts.back();
    for (const Unit& unit : file.survey().units) {
      if (unit.kind != Unit::Kind::TopLevel && unit.owner == Unit::kNone)
        by_name_.emplace_back(word_of(unit.name), static_cast<Index>(parts.size()));
      const Index owner = unit.owner == Unit::kNone ? unit.owner : start + unit.owner;
      parts.push_back({&unit, static_cast<Index>(starts.size() - 1), owner, unit.signs});
      if (owner != Unit::kNone) note_method(parts[owner], unit, file);
    }
    starts.push_back(static_cast<Index>(parts.size()));
    const std::filesystem::path stem = file.path().stem();
    modules_.push_back(word_of((stem == "__init__" ? file.path().parent_path().filename() : stem).string()));
  }

  static void note_method(Part& type, const Unit& method, const File& file) {
    const Survey& survey = file.survey();
    const auto has_base = [&](std::string_view part) {
      return std::ranges::any_of(type.unit->bases,
                                 [&](std::string_view base) { return contains(base, part); });
    };
    const bool is_function = has_base("Function");
    type.is_network = type.is_network ||
                      (method.name == "forward" && !type.unit->bases.empty() && !is_function) ||
                      has_base("Module") || has_base("Sequential");
    type.reads_items = type.reads_items || is_one_of(method.name, {"__getitem__", "__iter__", "get"});
    const bool is_vision_data =
        type.reads_items && !type.unit->bases.empty() && survey.may_have("torchvision");
    type.is_driven = type.is_driven || is_vision_data || has_base("Lightning") ||
                     (is_function && is_one_of(method.name, {"forward", "setup_context"}) &&
                      (method.signs & sign::kStores) != 0);
  }

  auto named(Word word) const {
    return std::ranges::equal_range(by_name_, word, {}, &std::pair<Word, Index>::first);
  }

  bool is_imported(const Part& part, Index into) const {
    const std::vector<Word>& imported = files_[into]->survey().imported;
    return part.file == into || std::ranges::binary_search(imported, modules_[part.file]) ||
           std::ranges::binary_search(imported, word_of(part.unit->name));
  }

  void link_bases(Index file) {
    for (Index i = starts[file]; i < starts[file + 1]; ++i) {
      for (const std::string_view base : parts[i].unit->bases) {
        for (const auto& [word, other] : named(word_of(base))) {
          if (other != i && parts[other].unit->kind == Unit::Kind::Class && is_imported(parts[other], file))
            parts[i].callees.push_back(other);
        }
      }
    }
  }

  /// A class and its ancestors.
  std::vector<Index> lineage(Index type) const {
    std::vector<Index> found{type};
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (const Index base : parts[found[i]].callees) {
        if (std::ranges::find(found, base) == found.end()) found.push_back(base);
      }
    }
    return found;
  }

  void inherit_roles() {
    for (Index i = 0; i < parts.size(); ++i) {
      if (parts[i].unit->bases.empty()) continue;
      bool is_dataset = false;
      bool reads_items = false;
      for (const Index ancestor : lineage(i)) {
        reads_items = reads_items || parts[ancestor].reads_items;
        for (const std::string_view base : parts[ancestor].unit->bases)
          is_dataset = is_dataset || contains(base, "Dataset");
        parts[i].is_network = parts[i].is_network || parts[ancestor].is_network;
        parts[i].is_driven = parts[i].is_driven || parts[ancestor].is_driven;
      }
      parts[i].is_driven = parts[i].is_driven || (is_dataset && reads_items);
    }
  }

  /// The classes whose methods a file may call: those that it defines or makes, and their ancestors.
  std::vector<Index> types_used_in(Index file) const {
    std::vector<Index> types;
    std::vector<Word> made;
    for (Index i = starts[file]; i < starts[file + 1]; ++i) {
      made.insert(made.end(), parts[i].unit->calls.begin(), parts[i].unit->calls.end());
      if (parts[i].unit->kind == Unit::Kind::Class) std::ranges::copy(lineage(i), std::back_inserter(types));
    }
    std::ranges::sort(made);
    made.erase(std::ranges::unique(made).begin(), made.end());
    for (const Word name : made) {
      for (const auto& [word, other] : named(name)) {
        if (parts[other].unit->kind == Unit::Kind::Class && is_imported(parts[other], file))
          std::ranges::copy(lineage(other), std::back_inserter(types));
      }
    }
    std::ranges::sort(types);
    types.erase(std::ranges::unique(types).begin(), types.end());
    return types;
  }

  void link_calls(Index file) {
    std::unordered_multimap<Word, Index> methods;
    for (const Index type : types_used_in(file)) {
      for (Index i = type + 1; i < parts.size() && parts[i].owner != Unit::kNone; ++i) {
        if (parts[i].owner == type) methods.emplace(word_of(parts[i].unit->name), i);
      }
    }
    for (Index i = starts[file]; i < starts[file + 1]; ++i) {
      Part& part = parts[i];
      if (part.unit->kind == Unit::Kind::Class) continue;
      const std::vector<Index> own = part.owner != Unit::kNone ? lineage(part.owner) : std::vector<Index>();
      for (const Word called : part.unit->calls) {
        for (const auto& [word, other] : named(called)) {
          if (is_imported(parts[other], file)) part.callees.push_back(other);
        }
        for (auto [method, end] = methods.equal_range(called); method != end; ++method) {
          // A constructor is called by name only through `super()`.
          if (called != word_of("__init__") ||
              std::ranges::find(own, parts[method->second].owner) != own.end())
            part.callees.push_back(method->second);
        }
      }
    }
  }

  const std::vector<const File*>& files_;
  std::vector<Word> modules_;
  std::vector<std::pair<Word, Index>> by_name_;
};

/// What a method gives those who make an instance of its class. They may hand that to code that calls any
/// method.
sign::Set passed_to_class(const Part& method, const Part& type) {
  const bool is_special = is_one_of(method.unit->name, {"__init__", "__call__", "forward"});
  const sign::Set signs = is_special ? method.signs : method.unit->signs;
  // Calling a network is a forward pass, whatever happens inside it.
  return type.is_network ? signs & (sign::kEffect | sign::kCleanup) : signs;
}

void spread_signs(std::vector<Part>& parts) {
  for (Part& part : parts) {
    if (part.is_network) part.signs |= sign::kNetwork;
  }
  std::vector<sign::Set> before(parts.size());
  for (int round = 0; round < kEffectReach; ++round) {
    for (const Part& part : parts) {
      if (part.owner != Unit::kNone) parts[part.owner].signs |= passed_to_class(part, parts[part.owner]);
    }
    std::ranges::transform(parts, before.begin(), &Part::signs);
    const sign::Set passed =
        round < kFaintReach ? ~sign::Set{0} : sign::kEffect | sign::kCleanup | sign::kSwitchesMode;
    for (Part& part : parts) {
      // A library's base class of networks can do everything, and its subclasses do not.
      const bool builds_network =
          part.unit->name == "__init__" && part.owner != Unit::kNone && parts[part.owner].is_network;
      if (part.is_network || (builds_network && round > 0)) continue;
      for (const Index callee : part.callees) part.signs |= before[callee] & passed;
    }
  }
}

bool has_all(sign::Set signs, sign::Set wanted) { return (signs & wanted) == wanted; }

/// `around` is what the top level and the constructor may have set up for it.
Level level_of(const Part& part, const Part* type, sign::Set around, sign::Set effects) {
  if ((part.signs & (effects | sign::kSwitchesMode)) != 0 || (type != nullptr && type->is_driven))
    return Level::Clear;
  bool may_infer = has_all(part.signs, sign::kInfers) && has_all(part.signs | around, sign::kNetwork);
  if (type != nullptr && type->is_network) {
    may_infer = part.unit->name == "forward" ? has_all(part.signs, sign::kStores)
                                             : part.unit->name != "__init__" && may_infer;
  }
  return may_infer ? Level::Faint : Level::None;
}

}  // namespace

Relevance::Relevance(const Project& project, sign::Set effects, unsigned jobs) {
  const std::vector<const File*>& files = project.members();
  parallel_for(files.size(), jobs, [&](std::size_t i) { files[i]->survey(); });
  std::size_t bytes = 0;
  for (const File* file : files) bytes += file->source().text().size();
  // A lone file's imports are no members, so nothing is known of what it calls.
  if (bytes < kSmallProjectBytes || files.size() == 1) return;

  CallGraph graph(project, jobs);
  spread_signs(graph.parts);
  for (std::size_t file = 0; file < files.size(); ++file) {
    const Index start = graph.starts[file];
    std::vector<Level>& levels = units_[files[file]];
    levels.resize(graph.starts[file + 1] - start);
    for (Index i = start; i < graph.starts[file + 1]; ++i) {
      const Part& part = graph.parts[i];
      const Part* type = part.owner != Unit::kNone ? &graph.parts[part.owner] : nullptr;
      const sign::Set around = graph.parts[start].signs | (type != nullptr ? type->signs : 0);
      const Level level =
          part.unit->kind == Unit::Kind::Class ? Level::None : level_of(part, type, around, effects);
      for (Index outer = i; outer != Unit::kNone; outer = graph.parts[outer].owner)
        levels[outer - start] = std::max(levels[outer - start], level);
      levels[0] = std::max(levels[0], level);
    }
  }
}

bool Relevance::covers(const File& file) const {
  const auto found = units_.find(&file);
  return found == units_.end() || found->second[0] != Level::None;
}

Level Relevance::level(const File& file, std::uint32_t offset) const {
  const auto found = units_.find(&file);
  return found == units_.end() ? Level::Clear : found->second[file.survey().unit_at(offset)];
}

}  // namespace torchleak
