#include "syntax/survey.hpp"

#include <algorithm>
#include <array>

#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr auto kIsNameChar = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = 0; c < table.size(); ++c) table[c] = is_name_char(static_cast<char>(c));
  return table;
}();

bool is_keyword(Word word) {
  switch (word) {
    case word_of("and"):
    case word_of("as"):
    case word_of("assert"):
    case word_of("async"):
    case word_of("await"):
    case word_of("case"):
    case word_of("class"):
    case word_of("def"):
    case word_of("del"):
    case word_of("elif"):
    case word_of("else"):
    case word_of("except"):
    case word_of("for"):
    case word_of("from"):
    case word_of("global"):
    case word_of("if"):
    case word_of("import"):
    case word_of("in"):
    case word_of("is"):
    case word_of("lambda"):
    case word_of("match"):
    case word_of("nonlocal"):
    case word_of("not"):
    case word_of("or"):
    case word_of("raise"):
    case word_of("return"):
    case word_of("type"):
    case word_of("while"):
    case word_of("with"):
    case word_of("yield"): return true;
    default: return false;
  }
}

bool starts_statement(Word word) {
  switch (word) {
    case word_of("assert"):
    case word_of("break"):
    case word_of("class"):
    case word_of("continue"):
    case word_of("def"):
    case word_of("del"):
    case word_of("pass"):
    case word_of("raise"):
    case word_of("return"):
    case word_of("while"): return true;
    default: return false;
  }
}

sign::Set signs_of_call(Word word, bool is_attribute) {
  switch (word) {
    case word_of("backward"): return is_attribute ? sign::kEffect : 0;
    case word_of("manual_backward"):
    case word_of("register_forward_hook"):
    case word_of("register_forward_pre_hook"):
    case word_of("register_backward_hook"):
    case word_of("register_full_backward_hook"):
    case word_of("register_full_backward_pre_hook"):
    case word_of("DataLoader"):
    case word_of("cycle"):
    case word_of("figure"):
    case word_of("subplots"):
    case word_of("subplot_mosaic"): return sign::kEffect;
    case word_of("empty_cache"):
    case word_of("collect"): return sign::kCleanup;
    case word_of("eval"):
    case word_of("train"): return is_attribute ? sign::kNetwork | sign::kSwitchesMode : 0;
    case word_of("parameters"):
    case word_of("named_parameters"):
    case word_of("children"):
    case word_of("named_children"):
    case word_of("modules"):
    case word_of("named_modules"):
    case word_of("load_state_dict"):
    case word_of("from_pretrained"):
    case word_of("from_config"):
    case word_of("load_from_checkpoint"):
    case word_of("create_model"): return sign::kNetwork;
    case word_of("forward"): return sign::kNetwork | sign::kCallsVariable;
    case word_of("item"):
    case word_of("detach"):
    case word_of("numpy"):
    case word_of("tolist"):
    case word_of("cpu"):
    case word_of("argmax"):
    case word_of("cuda"):
    case word_of("topk"):
    case word_of("softmax"):
    case word_of("eq"):
    case word_of("save_image"):
    case word_of("imshow"):
    case word_of("print"):
    case word_of("allclose"):
    case word_of("equal"):
    case word_of("norm"):
    case word_of("save"):
    case word_of("no_grad"): return sign::kReads;
    case word_of("setattr"):
    case word_of("register_buffer"): return sign::kStores;
    default: return 0;
  }
}

bool adds_to_container(std::string_view method) {
  return is_one_of(method, {"append", "appendleft", "extend", "insert", "add", "setdefault", "update"}) ||
         (method.ends_with('_') && !method.ends_with("__"));
}

void sort_unique(std::vector<Word>& words) {
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
}

class Surveyor {
 public:
  explicit Surveyor(const Outline& outline) : masked_(outline.masked) {
    out_.units.push_back({.span = {0, static_cast<std::uint32_t>(masked_.size())}});
    for (const LogicalLine& line : outline.lines) read(line);
  }

  Survey finish() && {
    std::vector<Word> defined;
    defined.reserve(out_.units.size());
    for (const Unit& unit : out_.units) defined.push_back(word_of(unit.name));
    sort_unique(defined);
    for (std::vector<Word>* words : {&out_.imported, &network_makers_, &variables_}) sort_unique(*words);
    for (Unit& unit : out_.units) {
      sort_unique(unit.calls);
      for (const Word called : unit.calls) {
        if (std::ranges::binary_search(network_makers_, called)) unit.signs |= sign::kNetwork;
        if (std::ranges::binary_search(variables_, called) && !std::ranges::binary_search(defined, called))
          unit.signs |= sign::kCallsVariable;
      }
      if ((unit.signs & sign::kCallsVariable) != 0 && (unit.signs & sign::kReads) != 0)
        unit.signs |= sign::kInfers;
    }
    // A script's top level runs anyway, whatever becomes of the results.
    if ((out_.units[0].signs & sign::kCallsVariable) != 0) out_.units[0].signs |= sign::kInfers;
    return std::move(out_);
  }

 private:
  /// One name, with what stands on each side of it.
  struct Name {
    std::string_view text;
    Word word = 0;
    char before = 0;
    char after = 0;
    int depth = 0;
  };

  Unit& unit() { return out_.units[open_.empty() ? 0 : open_.back().first]; }

  void read(const LogicalLine& line) {
    const std::string_view code = masked_.substr(line.span.begin, line.span.end - line.span.begin);
    while (!open_.empty() && open_.back().second >= line.indent) open_.pop_back();
    for (const auto& [index, indent] : open_) out_.units[index].span.end = line.span.end;
    split_names(code);
    const std::size_t first = !names_.empty() && names_[0].word == word_of("async") ? 1 : 0;
    const Word keyword = names_.size() > first && names_[0].before == 0 ? names_[first].word : 0;
    out_.may_be_broken = out_.may_be_broken || line.fault != nullptr || looks_unfinished(code, keyword);
    if (keyword == word_of("import") || keyword == word_of("from")) return read_import(code);
    const bool defines =
        (keyword == word_of("def") || keyword == word_of("class")) && names_.size() > first + 1;
    if (defines && unit().kind != Unit::Kind::Function)
      open_unit(line, keyword == word_of("class"), first + 1);
    if (defines && keyword == word_of("class") && unit().kind == Unit::Kind::Function) read_local_class();
    if (keyword == word_of("global") || keyword == word_of("nonlocal")) unit().signs |= sign::kStores;
    read_names(defines ? first + 2 : 0, defines || keyword == word_of("for") || keyword == word_of("with"));
  }

  void split_names(std::string_view code) {
    names_.clear();
    assignment_ = nullptr;
    calls_result_ = false;
    int depth = 0;
    char previous = 0;
    for (const char *at = code.data(), *end = at + code.size(); at != end;) {
      if (*at == ' ' || *at == '\t') {
        ++at;
        continue;
      }
      if (previous == 'a') names_.back().after = *at;
      if (!kIsNameChar[static_cast<unsigned char>(*at)]) {
        read_punctuation(at, end, previous, depth);
        previous = *at++;
        continue;
      }
      const char* begin = at;
      while (at != end && kIsNameChar[static_cast<unsigned char>(*at)]) ++at;
      const Name name{{begin, at}, word_of({begin, at}), previous, 0, depth};
      // Two operands in a row.
      if (contains("a)]}", {&previous, 1}) && !is_keyword(name.word) &&
          (previous != 'a' || !is_keyword(names_.back().word)))
        out_.may_be_broken = true;
      if ((starts_statement(name.word) && !contains(":;", {&previous, 1}) && previous != 0 &&
           previous != 'a') ||
          static_cast<unsigned char>(*begin) >= 0x80)
        out_.may_be_broken = true;
      out_.words.set(name.word % Survey::kFilterBits);
      names_.push_back(name);
      previous = 'a';
    }
  }

  void read_punctuation(const char* at, const char* end, char previous, int& depth) {
    const char next = at + 1 != end ? at[1] : ' ';
    switch (*at) {
      case '(': calls_result_ = calls_result_ || previous == ']' || previous == ')'; [[fallthrough]];
      case '[':
      case '{': ++depth; break;
      case ')':
      case ']':
      case '}': --depth; [[fallthrough]];
      case ',':
        out_.may_be_broken = out_.may_be_broken || contains("+-%&|^<>", {&previous, 1}) ||
                             (*at == ',' && contains("(,[{", {&previous, 1}));
        break;
      case '=':
        out_.may_be_broken = out_.may_be_broken || (previous == '=' && at[-1] != '=' && next == ' ');
        if (depth == 0 && next != '=' && !contains("=!<>", {&previous, 1})) assignment_ = at;
        break;
      case '$':
      case '?':
      case '`': out_.may_be_broken = true; break;
      default: break;
    }
  }

  static bool looks_unfinished(std::string_view code, Word keyword) {
    switch (keyword) {
      case word_of("def"):
      case word_of("class"):
      case word_of("if"):
      case word_of("elif"):
      case word_of("else"):
      case word_of("for"):
      case word_of("while"):
      case word_of("with"):
      case word_of("try"):
      case word_of("except"):
      case word_of("finally"):
        if (!contains(code, ":")) return true;
        break;
      default: break;
    }
    const bool ends_in_dot =
        code.ends_with('.') && code.size() > 1 && !contains(".0123456789", code.substr(code.size() - 2, 1));
    return ends_in_dot || contains("=+-/%&|^<>@~!", code.substr(code.size() - 1)) ||
           contains("=,:/%&|^<>!", code.substr(0, 1)) || (code.ends_with('*') && keyword != word_of("from"));
  }

  void read_import(std::string_view code) {
    const bool is_from_model_library = names_.size() > 1 && names_[0].word == word_of("from") &&
                                       (contains_any(code, {"torch.nn", "torchvision.models"}) ||
                                        is_one_of(names_[1].text, {"transformers", "timm"}));
    for (std::size_t i = 1; i < names_.size(); ++i) {
      out_.imported.push_back(names_[i].word);
      if (is_from_model_library) network_makers_.push_back(names_[i].word);
      if (i > 2 && names_[i - 1].word == word_of("as") && names_[0].word == word_of("from"))
        aliases_.emplace_back(names_[i].word, names_[i - 2].word);
    }
  }

  void open_unit(const LogicalLine& line, bool is_class, std::size_t name) {
    Unit made{.kind = is_class ? Unit::Kind::Class : Unit::Kind::Function,
              .name = names_[name].text,
              .span = line.span,
              .owner = open_.empty() ? Unit::kNone : open_.back().first};
    for (std::size_t i = name + 1; is_class && i < names_.size(); ++i) {
      if (names_[i].depth == 1 && names_[i].after != '.' && names_[i].after != '=')
        made.bases.push_back(names_[i].text);
    }
    open_.emplace_back(static_cast<std::uint32_t>(out_.units.size()), line.indent);
    out_.units.push_back(std::move(made));
    locals_.clear();
  }

  /// A class inside a function has no unit, so the function answers for it.
  void read_local_class() {
    for (const Name& name : names_) {
      if (name.depth > 0 && (contains_any(name.text, {"Dataset", "Lightning"}) || name.text == "Function"))
        unit().signs |= sign::kEffect;
    }
  }

  void read_names(std::size_t first, bool binds) {
    Unit& current = unit();
    // `record[key] = record[key].to(device)` can move a whole cache to the GPU.
    const bool moves_entry = assignment_ != nullptr && !names_.empty() && names_[0].after == '[' &&
                             std::ranges::count(names_, names_[0].word, &Name::word) > 1 &&
                             std::ranges::any_of(names_, [](const Name& name) {
                               return name.word == word_of("to") || name.word == word_of("cuda");
                             });
    if (moves_entry) current.signs |= sign::kInfers | sign::kNetwork;
    // `kept = torch.cat([kept, out])` and `kept.append(out)` use a result without reading it.
    const bool regrows = assignment_ != nullptr && !names_.empty() &&
                         std::ranges::count(names_, names_[0].word, &Name::word) > 1 &&
                         std::ranges::count(names_, word_of("cat"), &Name::word) > 0;
    if (regrows || std::ranges::count(names_, word_of("append"), &Name::word) > 0)
      current.signs |= sign::kReads;
    if (calls_result_) current.signs |= sign::kCallsVariable;
    for (std::size_t i = first; i < names_.size(); ++i) {
      const Name& name = names_[i];
      const Word receiver = name.before == '.' && i > 0 ? names_[i - 1].word : 0;
      if (name.word == word_of("Module") || receiver == word_of("nn") || receiver == word_of("models")) {
        if (name.word != word_of("functional") && name.word != word_of("init"))
          current.signs |= sign::kNetwork;
      }
      if (name.word == word_of("DataLoader") || name.word == word_of("collate_fn"))
        current.signs |= sign::kEffect;
      if (name.word == word_of("data") && name.before == '.') current.signs |= sign::kReads;
      // `Net.load(path)` makes an instance too.
      if (name.after == '.' && name.text[0] >= 'A' && name.text[0] <= 'Z') current.calls.push_back(name.word);
      if (name.after == '(') {
        read_call(i, current);
      } else if (name.after != '.' && (binds || name.text.data() < assignment_ ||
                                       (i > 0 && names_[i - 1].word == word_of("for")))) {
        variables_.push_back(name.word);
        if (name.before != '.' && name.after != '[' && !binds) locals_.push_back(name.word);
      }
      const bool is_target =
          assignment_ != nullptr && name.text.data() < assignment_ && name.depth == 0 && !binds;
      if (is_target && name.before != '.' && (name.after == '.' || name.after == '['))
        note_change_to(name, current);
    }
  }

  void read_call(std::size_t at, Unit& current) {
    const Name& name = names_[at];
    const auto alias = std::ranges::find(aliases_, name.word, &std::pair<Word, Word>::first);
    const Word word = alias != aliases_.end() ? alias->second : name.word;
    current.calls.push_back(word);
    // A module's `eval` takes no argument, unlike the many other methods of that name.
    const bool is_other_eval = word == word_of("eval") && name.text.data()[name.text.size() + 1] != ')';
    if (!is_other_eval) current.signs |= signs_of_call(word, name.before == '.');
    if (name.before != '.' || !adds_to_container(name.text)) return;
    while (at > 0 && (names_[at].before == '.' || names_[at].depth > name.depth)) --at;
    note_change_to(names_[at], current);
  }

  void note_change_to(const Name& holder, Unit& current) const {
    if (std::ranges::find(locals_, holder.word) == locals_.end()) current.signs |= sign::kStores;
  }

  std::string_view masked_;
  Survey out_;
  /// The units around the line, with their indents.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> open_;
  std::vector<Name> names_;
  const char* assignment_ = nullptr;
  bool calls_result_ = false;
  std::vector<Word> variables_;
  std::vector<Word> locals_;
  std::vector<Word> network_makers_;
  std::vector<std::pair<Word, Word>> aliases_;
};

}  // namespace

std::size_t Survey::unit_at(std::uint32_t offset) const {
  const auto after = std::ranges::upper_bound(units.begin() + 1, units.end(), offset, {},
                                              [](const Unit& unit) { return unit.span.begin; });
  auto index = static_cast<std::uint32_t>(after - units.begin() - 1);
  while (index != Unit::kNone && offset >= units[index].span.end) index = units[index].owner;
  return index == Unit::kNone ? 0 : index;
}

Survey survey(const Outline& outline) { return Surveyor(outline).finish(); }

}  // namespace torchleak
