#include "project/links.hpp"

#include <algorithm>
#include <unordered_set>

namespace torchleak {
namespace {

using Via = Reference::Via;

constexpr int kMaxImportDepth = 8;
constexpr std::size_t kMaxSearched = 512;
constexpr std::size_t kMaxLineage = 32;
constexpr std::size_t kMaxTypesAtHand = 64;

Part own_method(Part type, Word name) {
  const std::span<const Binding> found = type.file->survey.bindings_of(name, type.index);
  return found.empty() ? Part{} : Part{type.file, found.back().unit};
}

bool assigns(const Family& family, Word attribute) {
  return std::ranges::any_of(family.lineage, [&](Part type) {
    return std::ranges::binary_search(type.file->survey.attributes, attribute);
  });
}

bool has_backward(Part type) {
  const std::vector<Unit>& units = type.file->survey.units;
  for (std::size_t i = type.index + 1; i < units.size() && units[i].owner != Unit::kNone; ++i) {
    if ((units[i].signs & sign::kBackward) != 0 && units[i].name != "backward") return true;
  }
  return false;
}

}  // namespace

LinkedFile& Links::of(const File& file) const {
  file.survey();
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<LinkedFile>& linked = files_[&file];
  if (!linked) linked = std::make_unique<LinkedFile>(file);
  return *linked;
}

const PythonModule* Links::imported(const File& file, Span name) const {
  const std::string_view text = trim(file.outline().code(name));
  return text.empty() || is_library_(leading_name(text)) ? nullptr : project_.find_module(file, text);
}

Links::Found Links::global(const File& file, std::string_view name, int depth) const {
  if (depth > kMaxImportDepth) return {};
  const std::span<const Binding> bindings = file.survey().bindings_of(word_of(name));
  if (bindings.empty()) return star_imported(file, name, depth);
  const auto defines = [](const Binding& binding) { return binding.kind == Binding::Kind::Definition; };
  const auto definition = std::find_if(bindings.rbegin(), bindings.rend(), defines);
  const Binding& binding = definition != bindings.rend() ? *definition : bindings.front();
  if (binding.kind == Binding::Kind::Definition || binding.kind == Binding::Kind::Variable)
    return {{&of(file), binding.unit, binding.kind == Binding::Kind::Variable ? binding.word : 0}};
  const PythonModule* module = imported(file, binding.module);
  if (module == nullptr || binding.kind == Binding::Kind::Import) return {.module = module};
  const std::string_view original = file.outline().code(binding.name);
  // `from . import x` in a package's own file means the submodule.
  if (module->file == &file) return {.module = project_.submodule(*module, original)};
  return member(*module, original, depth + 1);
}

Links::Found Links::member(const PythonModule& module, std::string_view name, int depth) const {
  const Found found = module.file != nullptr ? global(*module.file, name, depth) : Found{};
  return found ? found : Found{.module = project_.submodule(module, name)};
}

const Links::Stars& Links::stars_of(const File& file) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = stars_.find(&file); known != stars_.end()) return known->second;
  }
  Stars stars;
  std::vector<const File*> files{&file};
  std::unordered_set<const File*> seen{&file};
  for (std::size_t i = 0; i < files.size(); ++i) {
    const File& source = *files[i];
    for (const Binding& binding : source.survey().bindings) {
      if (binding.owner != Unit::kNone) continue;
      if (binding.word != Binding::kStar) {
        if (i > 0) stars.sources.try_emplace(binding.word, &source);
      } else if (const PythonModule* module = imported(source, binding.module); module == nullptr) {
        stars.reach_library =
            stars.reach_library || !trim(source.outline().code(binding.module)).starts_with('.');
      } else if (module->file != nullptr && seen.insert(module->file).second) {
        files.push_back(module->file);
      }
    }
  }
  const std::scoped_lock lock(mutex_);
  return stars_.try_emplace(&file, std::move(stars)).first->second;
}

Links::Found Links::star_imported(const File& file, std::string_view name, int depth) const {
  if (file.survey().bindings_of(Binding::kStar).empty()) return {};
  const Stars& stars = stars_of(file);
  const auto source = stars.sources.find(word_of(name));
  return source != stars.sources.end() ? global(*source->second, name, depth + 1) : Found{};
}

bool Links::may_star_import(const File& file, std::string_view name) const {
  const Stars& stars = stars_of(file);
  return stars.reach_library || stars.sources.contains(word_of(name));
}

Part Links::resolve(const File& file, std::string_view dotted) const {
  Found found = global(file, leading_name(dotted), 0);
  for (std::size_t dot = dotted.find('.'); found.module != nullptr && dot != std::string_view::npos;
       dot = dotted.find('.', dot + 1))
    found = member(*found.module, leading_name(trim(dotted.substr(dot + 1))), 0);
  return found.part;
}

Family Links::make_family(Part type) const {
  Family family{{type}};
  bool is_dataset = false;
  bool is_open = false;
  for (std::size_t i = 0; i < family.lineage.size() && i < kMaxLineage; ++i) {
    const Part ancestor = family.lineage[i];
    const File& file = ancestor.file->file;
    family.trains = family.trains || has_backward(ancestor);
    for (const Reference& base : ancestor.file->survey.references_of(ancestor.unit())) {
      const std::string_view name = file.outline().code(base.span);
      if (const Part parent = resolve(file, name); parent && parent.unit().kind == Unit::Kind::Class) {
        if (std::ranges::find(family.lineage, parent) == family.lineage.end())
          family.lineage.push_back(parent);
        continue;
      }
      is_open = is_open || base.word != word_of("object");
      is_dataset = is_dataset || contains_any(name, {"Dataset", "datasets."}) ||
                   ancestor.file->survey.may_have("torchvision");
      family.is_network = family.is_network || name.ends_with("Module") || name.ends_with("Model") ||
                          contains_any(name, {"ModuleList", "ModuleDict", "Sequential", "nn."});
      family.is_driven = family.is_driven || contains(name, "Lightning");
      family.is_autograd_function = family.is_autograd_function || base.word == word_of("Function");
    }
  }
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(family.lineage,
                               [&](Part one) { return bool(own_method(one, word_of(name))); });
  };
  family.is_network = family.is_network || (is_open && has("forward") && !family.is_autograd_function);
  family.is_driven =
      family.is_driven || (is_dataset && (has("__getitem__") || has("__iter__") || has("get")));
  return family;
}

const Family& Links::family_of(Part type) const {
  LinkedFile& file = *type.file;
  file.has_families_([&] {
    for (std::uint32_t i = 0; i < file.survey.units.size(); ++i) {
      if (file.survey.units[i].kind == Unit::Kind::Class) file.families_.emplace(i, make_family({&file, i}));
    }
  });
  return file.families_.at(type.index);
}

Part Links::method(Part type, Word name, std::size_t skipped) const {
  for (const Part ancestor : std::span(family_of(type).lineage).subspan(skipped)) {
    if (const Part found = own_method(ancestor, name)) return found;
  }
  return {};
}

/// `targets` has what each global reference of the file comes to.
void Links::link_attributes(Part part, const std::vector<Part>& targets) const {
  LinkedFile& file = *part.file;
  const Part owner = part.owner();
  // An object's methods are known only where it was made: here, or in the constructor.
  std::vector<Edge> made;
  const Part constructor = owner ? own_method(owner, word_of("__init__")) : Part{};
  for (const Part maker : {part, constructor}) {
    if (!maker) continue;
    for (std::uint32_t i = maker.unit().first_reference; i < maker.unit().end_reference; ++i) {
      if (targets[i] && targets[i].unit().kind == Unit::Kind::Class && made.size() < kMaxTypesAtHand)
        made.push_back({targets[i], &file.survey.references[i]});
    }
  }
  for (const Reference& reference : file.survey.references_of(part.unit())) {
    const auto follow = [&](Part type, std::size_t skipped) {
      if (const Part found = method(type, reference.word, skipped)) {
        file.links_.push_back({found, &reference});
      } else if (reference.is_called && assigns(family_of(type), reference.word)) {
        file.signs_[part.index] |= signs_of_forward(type == owner, reference.is_dropped);
      }
    };
    const Part target = targets[static_cast<std::size_t>(&reference - file.survey.references.data())];
    if (reference.via == Via::Other || (target && target.index == 0)) {
      const Word holder = reference.via == Via::Other
                              ? reference.holder
                              : word_of(leading_name(file.file.outline().code(reference.span)));
      for (const auto& [type, making] : made) {
        if (making->holder == holder || making->word == holder) follow(type, 0);
      }
    } else if (reference.via != Via::Global && owner) {
      follow(owner, reference.via == Via::Super ? 1 : 0);
    } else if (target && target.unit().kind == Unit::Kind::Class &&
               word_of(target.unit().name) != reference.word) {
      follow(target, 0);
    }
  }
}

/// `step = lib.step` lets a variable stand for code.
void Links::link_variable(LinkedFile& file, const Edge& use) const {
  const LinkedFile& home = *use.target.file;
  const std::span<const Reference> references = home.survey.references_of(use.target.unit());
  for (const Reference& named : references.first(std::min(references.size(), kMaxSearched))) {
    if (named.holder != use.target.variable || named.via != Via::Global || named.is_called) continue;
    const Part target = resolve(home.file, home.file.outline().code(named.span));
    if (target && target.index != 0) file.links_.push_back({target, use.reference});
  }
}

void Links::link(LinkedFile& file) const {
  const Survey& survey = file.survey;
  const bool has_stars = !survey.bindings_of(Binding::kStar).empty();
  std::vector<Part> targets(survey.references.size());
  std::unordered_map<std::string_view, Part> resolved;
  std::unordered_map<Word, bool> may_lead_on;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (survey.references[i].via != Via::Global) continue;
    const std::string_view name = file.file.outline().code(survey.references[i].span);
    const std::string_view root = leading_name(name);
    const auto [leads_on, is_new_root] = may_lead_on.try_emplace(word_of(root));
    if (is_new_root) leads_on->second = has_stars || global(file.file, root, 0);
    if (!leads_on->second) continue;
    const auto [known, is_new] = resolved.try_emplace(name);
    if (is_new) known->second = resolve(file.file, name);
    targets[i] = known->second;
  }
  for (std::uint32_t index = 0; index < survey.units.size(); ++index) {
    const Unit& unit = survey.units[index];
    file.starts_.push_back(static_cast<std::uint32_t>(file.links_.size()));
    file.signs_.push_back(unit.signs);
    if (unit.kind == Unit::Kind::Class) continue;
    for (std::uint32_t i = unit.first_reference; i < unit.end_reference; ++i) {
      if (!targets[i]) continue;
      file.links_.push_back({targets[i], &survey.references[i]});
      if (targets[i].variable != 0 && survey.references[i].is_called)
        link_variable(file, {targets[i], &survey.references[i]});
    }
    link_attributes({&file, index}, targets);
  }
  file.starts_.push_back(static_cast<std::uint32_t>(file.links_.size()));
}

std::span<const Edge> Links::from(Part part) const {
  LinkedFile& file = *part.file;
  file.has_links_([&] { link(file); });
  return {file.links_.begin() + file.starts_[part.index], file.links_.begin() + file.starts_[part.index + 1]};
}

sign::Set Links::own_signs(Part part) const {
  from(part);
  return part.file->signs_[part.index];
}

}  // namespace torchleak
