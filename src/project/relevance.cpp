#include "project/relevance.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "project/links.hpp"

namespace torchleak {
namespace {

using Level = Relevance::Level;

/// How many calls away a sign still counts.
constexpr std::size_t kReach = 4;
constexpr std::size_t kNearReach = 2;
constexpr sign::Set kEffects = sign::kBackward | sign::kEffect;
/// These reach all the way.
constexpr sign::Set kFarSigns = kEffects | sign::kSwitchesMode | sign::kCleanup | sign::kMakesNetwork;
/// Marks a note as worked out.
constexpr sign::Set kKnown = 1U << 31U;
constexpr std::size_t kLevelNote = kReach + 1;

bool has_any(sign::Set signs, sign::Set wanted) { return (signs & wanted) != 0; }

/// What a function's signs make of its caller.
sign::Set passed_on(sign::Set signs, const Reference& reference) {
  sign::Set passed = signs & (kFarSigns | sign::kHook | sign::kDropsResult | sign::kReads);
  const bool has_same_object = reference.via != Reference::Via::Global || reference.is_given_state;
  if (has_same_object) passed |= signs & sign::kDropsOwnResult;
  if (has_any(signs, sign::kCallsVariable)) {
    const bool is_own = (has_same_object && has_any(signs, sign::kCallsOwn)) ||
                        (reference.is_given_state && has_any(signs, sign::kCallsArgument));
    passed |= signs_of_forward(
        is_own, reference.is_dropped ||
                    (is_own && has_any(signs, sign::kCallsArgument) && has_any(signs, sign::kDropsResult)));
  }
  if (reference.is_given_state) passed |= signs & sign::kUsesNetwork;
  if (has_any(signs, sign::kStores)) passed |= sign::kStores;
  if (has_any(signs, sign::kChangesArgument) && reference.is_given_state) passed |= sign::kStores;
  if (reference.is_given_argument) passed |= signs & (sign::kChangesArgument | sign::kCallsArgument);
  return passed;
}

}  // namespace

class Relevance::Judge {
 public:
  Judge(const Project& project, IsLibrary is_library, bool counts_cleanup)
      : links(project, std::move(is_library)), counts_cleanup_(counts_cleanup) {}

  Part part_at(const File& file, std::uint32_t offset) const {
    LinkedFile& linked = links.of(file);
    return {&linked, linked.survey.unit_at(offset)};
  }

  /// A unit's own signs, and those of what is up to `reach` calls below it.
  sign::Set signs(Part part, std::size_t reach) const {
    if (!part) return 0;
    return noted(part, reach, [&] {
      return part.unit().kind == Unit::Kind::Class ? signs_of_making(part, reach)
                                                   : signs_of_running(part, reach);
    });
  }

  Level level(Part part) const {
    return static_cast<Level>(noted(part, kLevelNote, [&] {
      return static_cast<sign::Set>(part.unit().kind == Unit::Kind::Class ? level_of_class(part)
                                                                          : level_of_code(part));
    }));
  }

  Links links;

 private:
  /// Threads may work a note out at the same time, and then agree.
  static sign::Set noted(Part part, std::size_t slot, const auto& work_out) {
    std::atomic<sign::Set>& note = part.file->notes[part.index][slot];
    sign::Set value = note.load(std::memory_order_relaxed);
    if (value == 0) note.store(value = work_out() | kKnown, std::memory_order_relaxed);
    return value & ~kKnown;
  }

  sign::Set signs_of_running(Part part, std::size_t reach) const {
    if (reach == 0) return part.unit().signs;
    sign::Set all = links.own_signs(part);
    for (const auto& [target, reference] : links.from(part)) {
      if (target.index != 0) {
        // A table of classes makes none of them.
        if (part.index != 0 || reference->is_called) all |= passed_on(signs(target, reach - 1), *reference);
      } else if ((target.file != part.file || part.index != 0) &&
                 has_any(signs(target, std::min<std::size_t>(reach - 1, 1)), sign::kMakesNetwork)) {
        all |= sign::kMakesNetwork;
        if (reference->is_called) all |= signs_of_forward(false, reference->is_dropped);
      }
    }
    return all;
  }

  /// The maker of an instance may hand it to code that calls any method.
  sign::Set signs_of_making(Part type, std::size_t reach) const {
    const Family& family = links.family_of(type);
    sign::Set all = family.trains ? sign::kBackward : 0;
    const sign::Set built = signs(links.method(type, word_of("__init__")), reach);
    // Calling a network is a forward pass, whatever happens inside it.
    if (family.is_network) return all | sign::kMakesNetwork | (built & (kFarSigns | sign::kHook));
    all |= built & (kFarSigns | sign::kHook | sign::kDropsResult | sign::kReads);
    return all | (signs(links.method(type, word_of("__call__")), reach) & ~sign::kStores);
  }

  Level level_of_class(Part type) const {
    Level most = links.family_of(type).is_driven ? Level::Clear : Level::None;
    const std::vector<Unit>& units = type.file->survey.units;
    for (std::uint32_t i = type.index + 1; i < units.size() && units[i].owner != Unit::kNone; ++i) {
      if (units[i].owner == type.index) most = std::max(most, level({type.file, i}));
    }
    return most;
  }

  Level level_of_code(Part part) const {
    const Part type = part.owner();
    const Family* family = type ? &links.family_of(type) : nullptr;
    const std::string_view name = part.unit().name;
    if (family != nullptr && family->is_autograd_function) {
      const bool may_keep_output = (name == "forward" && has_any(part.unit().signs, sign::kKeepsResult)) ||
                                   (name == "setup_context" && has_any(part.unit().signs, sign::kStores));
      const bool has_effects = name == "forward" && has_any(signs(part, kReach), kEffects);
      return may_keep_output || has_effects ? Level::Faint : Level::None;
    }
    const bool is_network = family != nullptr && family->is_network;
    // A library's base class of networks can do everything, and its subclasses do not.
    const sign::Set far = signs(part, is_network && name == "__init__" ? 1 : kReach);
    const sign::Set near = signs(part, kNearReach);
    if (has_any(far, sign::kBackward) || has_any(signs(part, 1), sign::kEffect) ||
        has_any(part.unit().signs, sign::kHook | sign::kSwitchesMode) ||
        (family != nullptr && family->is_driven))
      return Level::Clear;
    const bool in_script = part.index == 0 || level({part.file, 0}) != Level::None;
    if (has_any(far, sign::kEffect) || has_any(near, sign::kHook) ||
        (has_any(far, sign::kSwitchesMode) && has_any(far, sign::kCallsVariable)))
      return in_script ? Level::Clear : Level::Faint;
    if (counts_cleanup_ && has_any(far, sign::kCleanup)) return Level::Faint;
    if (is_network && name == "__init__") return Level::None;
    if (is_network && name == "forward") return has_any(near, sign::kStores) ? Level::Faint : Level::None;

    const sign::Set built = type ? signs(links.method(type, word_of("__init__")), kReach) : 0;
    const sign::Set own = links.own_signs(part);
    const bool calls_variable = has_any(near, sign::kCallsVariable);
    const bool has_network = has_any(far, sign::kMakesNetwork) || has_any(signs(part, 1), sign::kUsesNetwork);
    const bool owns_network = is_network || has_any(built, sign::kMakesNetwork);
    const bool may_infer =
        has_any(near, sign::kReads) && ((has_network && has_any(near, sign::kDropsResult)) ||
                                        (owns_network && has_any(near, sign::kDropsOwnResult)));
    const bool may_collect =
        has_any(own, sign::kCollects) && !is_network &&
        (((has_network || owns_network) && calls_variable) || has_any(built, sign::kEffect));
    const bool tries_network = has_any(far, sign::kMakesNetwork) && calls_variable && !is_network;
    return may_infer || may_collect || tries_network || has_any(own, sign::kMovesEntry) ? Level::Faint
                                                                                        : Level::None;
  }

  bool counts_cleanup_;
};

Relevance::Relevance(const Project& project, std::function<bool(std::string_view)> is_library,
                     bool counts_cleanup)
    : judge_(std::make_unique<Judge>(project, std::move(is_library), counts_cleanup)) {}

Relevance::~Relevance() = default;

Level Relevance::level(const File& file, std::uint32_t offset) const {
  return judge_->level(judge_->part_at(file, offset));
}

bool Relevance::covers(const File& file) const {
  LinkedFile& linked = judge_->links.of(file);
  for (std::uint32_t i = 0; i < linked.survey.units.size(); ++i) {
    if (judge_->level({&linked, i}) != Level::None) return true;
  }
  return false;
}

bool Relevance::is_script(const File& file) const {
  return judge_->level({&judge_->links.of(file), 0}) != Level::None;
}

bool Relevance::leads_to_training(const File& file, std::uint32_t offset) const {
  return has_any(judge_->signs(judge_->part_at(file, offset), kReach), kFarSigns | sign::kHook);
}

bool Relevance::makes_network(const File& file, std::uint32_t offset) const {
  return has_any(judge_->signs(judge_->part_at(file, offset), 1), sign::kMakesNetwork);
}

bool Relevance::may_star_import(const File& file, std::string_view name) const {
  return judge_->links.may_star_import(file, name);
}

std::vector<const File*> Relevance::callers_among(const std::vector<const File*>& files,
                                                  const std::vector<Spot>& functions) const {
  const Links& links = judge_->links;
  const auto key_of = [](Part part) { return std::pair(part.file, part.index); };
  // Each under itself, and under its class.
  std::map<std::pair<LinkedFile*, std::uint32_t>, std::set<std::string_view>> wanted;
  for (const auto& [file, offset] : functions) {
    const Part function = judge_->part_at(*file, offset);
    if (function.unit().kind != Unit::Kind::Function) continue;
    wanted[key_of(function)].insert(function.unit().name);
    if (function.owner()) wanted[key_of(function.owner())].insert(function.unit().name);
  }
  const auto is_caller = [&](const File* file) {
    LinkedFile& caller = links.of(*file);
    const auto may_be_called = [&](std::string_view method) {
      return method.starts_with("__") || method == "forward" || caller.survey.may_have(method);
    };
    const auto has_wanted_method = [&](Part type) {
      const auto found = wanted.find(key_of(type));
      return found != wanted.end() && std::ranges::any_of(found->second, may_be_called);
    };
    const auto leads_there = [&](const Edge& edge) {
      return edge.target.unit().kind == Unit::Kind::Class
                 ? std::ranges::any_of(links.family_of(edge.target).lineage, has_wanted_method)
                 : wanted.contains(key_of(edge.target));
    };
    for (std::uint32_t i = 0; i < caller.survey.units.size(); ++i) {
      if (std::ranges::any_of(links.from({&caller, i}), leads_there)) return true;
    }
    return false;
  };
  std::vector<const File*> callers;
  if (!wanted.empty()) std::ranges::copy_if(files, std::back_inserter(callers), is_caller);
  return callers;
}

}  // namespace torchleak
