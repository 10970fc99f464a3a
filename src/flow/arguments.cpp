#include "flow/arguments.hpp"

namespace torchleak {

Value* Arguments::keyword(std::string_view name) const {
  for (const auto& [key, value] : keywords) {
    if (key == name) return value;
  }
  return nullptr;
}

Value* Arguments::get(std::size_t index, std::string_view name) const {
  return index < positional.size() ? positional[index] : keyword(name);
}

Value* Arguments::first() const {
  if (!positional.empty()) return positional[0];
  return keywords.empty() ? nullptr : keywords[0].second;
}

Values Arguments::all() const {
  Values values;
  values.reserve(positional.size() + keywords.size() + spread.size() + 1);
  values = positional;
  for (const auto& keyword : keywords) values.push_back(keyword.second);
  values.insert(values.end(), spread.begin(), spread.end());
  return values;
}

Arguments Arguments::without_first() const {
  Arguments rest = *this;
  if (!rest.positional.empty()) {
    rest.positional.erase(rest.positional.begin());
  } else if (!rest.keywords.empty()) {
    rest.keywords.erase(rest.keywords.begin());
  }
  return rest;
}

Arguments Arguments::with_first(Value* value) const {
  Arguments more = *this;
  more.positional.insert(more.positional.begin(), value);
  return more;
}

}  // namespace torchleak
