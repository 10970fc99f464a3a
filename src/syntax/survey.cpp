#include "syntax/survey.hpp"

#include <algorithm>

#include "syntax/signs.hpp"

namespace torchleak {
namespace {

std::pair<std::uint32_t, Word> key_of(const Binding& binding) { return {binding.owner, binding.word}; }

/// The libraries whose classes and functions make networks.
bool makes_networks(std::string_view module, std::string_view name) {
  if (module == "torch.nn" || module.starts_with("torch.nn.modules")) return name[0] >= 'A' && name[0] <= 'Z';
  return module.starts_with("torchvision.models") || leading_name(module) == "timm" ||
         (module == "transformers" && contains_any(name, {"Model", "For"}));
}

/// Finds a file's units and what its names are bound to, and then has each unit's lines read.
class Surveyor {
 public:
  explicit Surveyor(const Outline& outline) : words_(outline), roles_(words_.symbols().size()) {
    out_.units.push_back({.span = {0, static_cast<std::uint32_t>(outline.masked.size())}});
    for (const Sentence& sentence : words_.sentences()) read(sentence);
  }

  Survey finish() && {
    // The lines of a function follow each other, and those of the top level lie between them.
    SignReader reader(words_, roles_, out_.references);
    for (std::size_t i = 0; i < out_.units.size(); ++i) {
      Unit& unit = out_.units[i];
      unit.first_reference = static_cast<std::uint32_t>(out_.references.size());
      if (unit.kind == Unit::Kind::Class) {
        add_bases(*headers_[i]);
      } else if (i == 0) {
        unit.signs = reader.read(top_level_, false);
      } else {
        unit.signs = reader.read({headers_[i], lengths_[i]}, unit.owner != Unit::kNone);
      }
      unit.end_reference = static_cast<std::uint32_t>(out_.references.size());
    }
    for (const Word word : words_.symbols()) out_.words.set(word % Survey::kFilterBits);
    std::ranges::stable_sort(out_.bindings, {}, key_of);
    std::ranges::sort(out_.attributes);
    out_.references.shrink_to_fit();
    out_.may_be_broken = words_.may_be_broken();
    return std::move(out_);
  }

 private:
  std::uint32_t current() const { return open_.empty() ? 0 : open_.back().first; }

  void read(const Sentence& sentence) {
    const LogicalLine& line = *sentence.line;
    while (!open_.empty() && open_.back().second >= line.indent) open_.pop_back();
    for (const auto& [index, indent] : open_) out_.units[index].span.end = line.span.end;
    const bool in_function = out_.units[current()].kind == Unit::Kind::Function;
    const bool defines = (sentence.keyword == word_of("def") || sentence.keyword == word_of("class")) &&
                         sentence.tokens.size() > 1;
    if (defines && !in_function) return open_unit(sentence);
    if (in_function) ++lengths_[current()];
    if (sentence.keyword == word_of("import")) return read_import(sentence.tokens.subspan(1));
    if (sentence.keyword == word_of("from")) return read_import_from(sentence);
    if (!in_function && words_.text(line.span)[0] != '@') top_level_.push_back(sentence);
    for (const Token& token : sentence.tokens) {
      if (token.span.begin >= sentence.assignment) break;
      if (token.depth > (sentence.keyword == 0 ? 1 : 0) || token.after == '.' || token.after == '[') continue;
      if (token.before == '.' && !std::exchange(roles_[token.symbol].is_assigned_attribute, true))
        out_.attributes.push_back(token.word);
      if (token.before != '.' && open_.empty() &&
          !std::exchange(roles_[token.symbol].is_global_variable, true))
        bind(token, {.kind = Binding::Kind::Variable});
      if (token.after == ':') break;
    }
  }

  void bind(const Token& name, Binding binding) {
    binding.word = name.word;
    if (binding.owner == Unit::kNone) roles_[name.symbol].is_global = true;
    out_.bindings.push_back(binding);
  }

  void open_unit(const Sentence& header) {
    const Token& name = header.tokens[1];
    const auto index = static_cast<std::uint32_t>(out_.units.size());
    const std::uint32_t owner = open_.empty() ? Unit::kNone : current();
    out_.units.push_back(
        {.kind = header.keyword == word_of("class") ? Unit::Kind::Class : Unit::Kind::Function,
         .name = words_.text(name.span),
         .span = header.line->span,
         .owner = owner});
    headers_.push_back(&header);
    lengths_.push_back(1);
    open_.emplace_back(index, header.line->indent);
    roles_[name.symbol].is_defined = true;
    // A property's name stands for its getter.
    const bool is_setter =
        &header != words_.sentences().data() && words_.text((&header - 1)->line->span).ends_with(".setter");
    if (!is_setter) bind(name, {.owner = owner, .unit = index});
  }

  void add_bases(const Sentence& header) {
    std::uint32_t begin = 0;
    for (const Token& token : header.tokens.subspan(2)) {
      if (token.before != '.') begin = token.before == '=' ? 0 : token.span.begin;
      if (token.depth == 1 && token.after != '.' && token.after != '=' && begin != 0)
        out_.references.push_back({token.word, {begin, token.span.end}});
    }
  }

  /// `import a.b` binds `a`, and `import a.b as c` binds `c` to `a.b`.
  void read_import(Tokens tokens) {
    for (std::size_t first = 0, last = 0; first < tokens.size(); first = ++last) {
      while (tokens[last].after == '.' && last + 1 < tokens.size()) ++last;
      if (last + 2 < tokens.size() && tokens[last + 1].word == word_of("as")) {
        const Span module{tokens[first].span.begin, tokens[last].span.end};
        last += 2;
        bind(tokens[last], {.kind = Binding::Kind::Import, .module = module});
        roles_[tokens[last].symbol].meaning = tokens[last - 2].word;
      } else {
        bind(tokens[first], {.kind = Binding::Kind::Import, .module = tokens[first].span});
      }
    }
  }

  void read_import_from(const Sentence& sentence) {
    const Tokens tokens = sentence.tokens;
    auto name = std::ranges::find(tokens, word_of("import"), &Token::word);
    if (name == tokens.end()) return;
    const Span module{tokens[0].span.end, name->span.begin};
    if (name->after == '*')
      out_.bindings.push_back({.word = Binding::kStar, .kind = Binding::Kind::ImportFrom, .module = module});
    while (++name != tokens.end()) {
      const Token& imported = *name;
      if (tokens.end() - name > 2 && name[1].word == word_of("as")) name += 2;
      bind(*name, {.kind = Binding::Kind::ImportFrom, .module = module, .name = imported.span});
      roles_[name->symbol].meaning = imported.word;
      roles_[name->symbol].makes_network =
          makes_networks(trim(words_.text(module)), words_.text(imported.span));
    }
  }

  Words words_;
  std::vector<NameRole> roles_;
  Survey out_;
  /// For each unit, its first line and how many lines it has.
  std::vector<const Sentence*> headers_{nullptr};
  std::vector<std::size_t> lengths_{0};
  std::vector<Sentence> top_level_;
  /// The units around the line, with their indents.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> open_;
};

}  // namespace

std::uint32_t Survey::unit_at(std::uint32_t offset) const {
  const auto after = std::ranges::upper_bound(units.begin() + 1, units.end(), offset, {},
                                              [](const Unit& unit) { return unit.span.begin; });
  auto index = static_cast<std::uint32_t>(after - units.begin() - 1);
  while (index != Unit::kNone && offset >= units[index].span.end) index = units[index].owner;
  return index == Unit::kNone ? 0 : index;
}

std::span<const Binding> Survey::bindings_of(Word word, std::uint32_t owner) const {
  return std::ranges::equal_range(bindings, std::pair(owner, word), {}, key_of);
}

Survey survey(const Outline& outline) { return Surveyor(outline).finish(); }

}  // namespace torchleak
