#include "project/mentions.hpp"

#include "syntax/survey.hpp"

namespace torchleak {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxCallerDepth = 2;

bool switches_grad_off(std::string_view code) {
  return contains_any(code, {"no_grad", "inference_mode", "set_grad_enabled"});
}

struct Surroundings {
  /// The innermost function, which for a `def` line is its own.
  std::string_view function;
  std::string_view first_parameter;
  bool grad_off = false;
};

Surroundings surroundings(const Outline& outline, const LogicalLine* line) {
  const LogicalLine* first = outline.lines.data();
  Surroundings result;
  for (std::uint32_t indent = line->indent + 1;; --line) {
    if (line->indent < indent) {
      indent = line->indent;
      const std::string_view code = outline.code(line->span);
      result.grad_off = result.grad_off || (code.starts_with("with") && switches_grad_off(code));
      if (code.starts_with("def ")) {
        result.function = leading_name(trim(code.substr(3)));
        result.first_parameter = leading_name(trim(code.substr(code.find('(') + 1)));
        for (; line != first && outline.code((line - 1)->span).starts_with('@'); --line) {
          result.grad_off = result.grad_off || switches_grad_off(outline.code((line - 1)->span));
        }
        return result;
      }
    }
    if (line == first || indent == 0) return result;
  }
}

std::string_view whole_function(const Outline& outline, const LogicalLine* header) {
  const LogicalLine* last = &outline.lines.back();
  const LogicalLine* line = header;
  while (line != last && (line + 1)->indent > header->indent) ++line;
  return outline.code({header->span.begin, line->span.end});
}

/// The name of the class around a line; empty outside one.
std::string_view class_around(const Outline& outline, const LogicalLine* line) {
  for (std::uint32_t indent = line->indent; indent > 0 && line != outline.lines.data();) {
    if ((--line)->indent >= indent) continue;
    indent = line->indent;
    const std::string_view code = outline.code(line->span);
    if (code.starts_with("class ")) return leading_name(trim(code.substr("class"sv.size())));
  }
  return {};
}

/// Whether the text before an attribute's name ends with the first parameter of the function around it.
bool is_through_self(const Outline& outline, const LogicalLine* line, std::string_view before) {
  const std::string self = std::string(surroundings(outline, line).first_parameter) + ".";
  return self != "." && (before == self || before.ends_with(" " + self));
}

}  // namespace

const std::vector<Mentions::Mention>& Mentions::find(std::string_view word) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = found_.try_emplace(std::string(word));
  if (!is_new) return entry->second;
  for (const File* file : project_.members()) {
    if (!file->may_have(word)) continue;
    const Outline& outline = file->outline();
    for (std::size_t at = find_word(outline.masked, word); at != std::string_view::npos;
         at = find_word(outline.masked, word, at + 1)) {
      const auto begin = static_cast<std::uint32_t>(at);
      const auto end = static_cast<std::uint32_t>(at + word.size());
      const auto line = std::ranges::lower_bound(outline.lines, end, {},
                                                 [](const LogicalLine& other) { return other.span.end; });
      if (line == outline.lines.end() || line->span.begin > begin) continue;
      entry->second.push_back({file, &*line, trim(outline.code({line->span.begin, begin})),
                               trim(outline.code({end, line->span.end}))});
    }
  }
  return entry->second;
}

bool Mentions::may_run_without_grad(std::string_view function, const File* home, int depth) const {
  std::set<std::string_view> callers;
  for (const Mention& mention : find(function)) {
    if (mention.before == "def" || !mention.after.starts_with('(')) continue;
    const bool is_other_function =
        home != nullptr && mention.file != home && !mention.before.ends_with('.') &&
        std::ranges::any_of(mention.file->survey().units, [&](const Unit& unit) {
          return unit.name == function && unit.kind == Unit::Kind::Function && unit.owner == Unit::kNone;
        });
    if (is_other_function) continue;
    const Surroundings around = surroundings(mention.file->outline(), mention.line);
    if (around.grad_off) return true;
    if (around.function != function && !around.function.starts_with("__")) callers.insert(around.function);
  }
  return depth < kMaxCallerDepth && std::ranges::any_of(callers, [&](std::string_view caller) {
           return may_run_without_grad(caller, nullptr, depth + 1);
         });
}

bool Mentions::is_defined_with_grad(std::string_view method) const {
  bool defined = false;
  for (const Mention& mention : find(method)) {
    if (mention.before != "def") continue;
    const Outline& outline = mention.file->outline();
    const std::string_view code = whole_function(outline, mention.line);
    if (surroundings(outline, mention.line).grad_off || switches_grad_off(code) ||
        contains(code, "backward("))
      return false;
    defined = true;
  }
  return defined;
}

std::set<std::string_view> Mentions::family_of(std::string_view type) const {
  std::vector<std::string_view> names{type};
  std::set<std::string_view> family{type};
  const auto add = [&](std::string_view name) {
    if (!name.empty() && family.insert(name).second) names.push_back(name);
  };
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (const Mention& mention : find(names[i])) {
      if (mention.before.starts_with("class "))
        add(leading_name(trim(mention.before.substr("class"sv.size()))));
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (const Mention& mention : find(names[i])) {
      if (mention.before != "class" || !mention.after.starts_with('(')) continue;
      for (const std::string_view base : split(mention.after.substr(1), ','))
        add(leading_name(trim(base.substr(base.rfind('.') + 1))));
    }
  }
  return family;
}

bool Mentions::may_be_reset(std::string_view name, const File& file, Span except) const {
  const auto is_here = [&](const Mention& mention) {
    return mention.file == &file && except.contains(mention.line->span);
  };
  const auto own = std::ranges::find_if(find(name), [&](const Mention& mention) {
    return is_here(mention) && is_through_self(file.outline(), mention.line, mention.before);
  });
  const std::string_view type = own != find(name).end() ? class_around(file.outline(), own->line) : "";
  const std::set<std::string_view> family = type.empty() ? std::set<std::string_view>() : family_of(type);
  return std::ranges::any_of(find(name), [&](const Mention& mention) {
    if (is_here(mention)) return false;
    // `self` in an unrelated class is another object.
    if (!type.empty() && is_through_self(mention.file->outline(), mention.line, mention.before)) {
      const std::string_view other = class_around(mention.file->outline(), mention.line);
      if (!other.empty() && !family.contains(other)) return false;
    }
    const std::string_view after = mention.after;
    const std::string_view method = after.starts_with('.') ? leading_name(after.substr(1)) : "";
    if (mention.before.starts_with("del ") || after.starts_with("[:] =") ||
        is_one_of(method, {"clear", "pop", "popleft", "popitem", "remove", "detach_"})) {
      return true;
    }
    const bool in_targets = !contains(mention.before, "=") && !contains(mention.before, "(");
    const bool assigned = (after.starts_with('=') && !after.starts_with("==")) ||
                          (after.starts_with(',') && contains(after, " = "));
    if (!in_targets || !assigned || !mention.before.ends_with('.')) return false;
    return surroundings(mention.file->outline(), mention.line).function != "__init__";
  });
}

bool Mentions::has_call(std::string_view name, std::string_view method) const {
  return std::ranges::any_of(find(name), [&](const Mention& mention) {
    return mention.after.starts_with('.') && leading_name(mention.after.substr(1)) == method;
  });
}

bool Mentions::has_word(std::string_view word) const {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = has_word_.try_emplace(std::string(word));
  if (is_new)
    known->second = std::ranges::any_of(project_.members(), [&](const File* file) {
      return file->may_have(word) && find_word(file->outline().masked, word) != std::string_view::npos;
    });
  return known->second;
}

}  // namespace torchleak
