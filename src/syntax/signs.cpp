#include "syntax/signs.hpp"

#include <algorithm>

namespace torchleak {
namespace {

using Via = Reference::Via;

// In names. Each call in a chain looks back to its start.
constexpr std::size_t kLongestChain = 64;

sign::Set signs_of_call(Word word, bool is_attribute) {
  switch (word) {
    case word_of("backward"):
    case word_of("manual_backward"): return sign::kBackward;
    case word_of("register_forward_hook"):
    case word_of("register_forward_pre_hook"):
    case word_of("register_backward_hook"):
    case word_of("register_full_backward_hook"):
    case word_of("register_full_backward_pre_hook"): return sign::kHook;
    case word_of("DataLoader"):
    case word_of("figure"):
    case word_of("subplots"):
    case word_of("subplot_mosaic"): return sign::kEffect;
    case word_of("eval"):
    case word_of("train"): return is_attribute ? sign::kSwitchesMode : 0;
    case word_of("cycle"): return sign::kCollects;
    case word_of("empty_cache"):
    case word_of("collect"): return sign::kCleanup;
    case word_of("load_from_checkpoint"):
    case word_of("create_model"):
    case word_of("DataParallel"):
    case word_of("DistributedDataParallel"): return sign::kMakesNetwork;
    case word_of("forward"): return is_attribute ? sign::kUsesNetwork : 0;
    case word_of("setattr"):
    case word_of("register_buffer"): return sign::kStores;
    default: return 0;
  }
}

bool is_method_of_networks(Word word) {
  switch (word) {
    case word_of("parameters"):
    case word_of("named_parameters"):
    case word_of("children"):
    case word_of("named_children"):
    case word_of("modules"):
    case word_of("named_modules"):
    case word_of("load_state_dict"): return true;
    default: return false;
  }
}

/// The names that take a value out of its graph.
bool cuts_graph(Word word) {
  switch (word) {
    case word_of("item"):
    case word_of("detach"):
    case word_of("data"):
    case word_of("numpy"):
    case word_of("np"):
    case word_of("tolist"):
    case word_of("argmax"):
    case word_of("argmin"):
    case word_of("argsort"):
    case word_of("multinomial"):
    case word_of("sample"):
    case word_of("topk"):
    case word_of("eq"):
    case word_of("equal"):
    case word_of("allclose"):
    case word_of("print"):
    case word_of("save"):
    case word_of("save_image"):
    case word_of("imshow"): return true;
    default: return false;
  }
}

bool is_about_shape(Word word) {
  return word == word_of("shape") || word == word_of("size") || word == word_of("device") ||
         word == word_of("dtype");
}

bool adds_items(Word word) {
  switch (word) {
    case word_of("append"):
    case word_of("appendleft"):
    case word_of("extend"):
    case word_of("insert"):
    case word_of("add"):
    case word_of("setdefault"):
    case word_of("update"): return true;
    default: return false;
  }
}

bool has_word(Tokens tokens, Word word) {
  return std::ranges::find(tokens, word, &Token::word) != tokens.end();
}

bool is_target(const Sentence& sentence, const Token& token) {
  return token.span.begin < sentence.assignment;
}

/// Where the chain of attributes, items and calls that ends at a name begins.
std::size_t chain_start(Tokens tokens, std::size_t at) {
  const int depth = tokens[at].depth;
  const std::size_t earliest = at - std::min(at, kLongestChain);
  while (at > earliest && (tokens[at].before == '.' || tokens[at].depth > depth)) --at;
  return at;
}

bool is_arithmetic(char c) { return c == '+' || c == '-' || c == '*' || c == '/' || c == '@'; }

bool is_capitalised(std::string_view name) { return name[0] >= 'A' && name[0] <= 'Z'; }

}  // namespace

sign::Set SignReader::read(std::span<const Sentence> sentences, bool is_method) {
  ++unit_;
  signs_ = 0;
  drops_inner_result_ = false;
  self_ = is_method && sentences[0].tokens.size() > 2 ? sentences[0].tokens[2].word : word_of("self");
  std::uint32_t loop_indent = ~0U;
  bool in_inner_forward = false;
  for (const Sentence& sentence : sentences) {
    if (sentence.line->indent <= loop_indent) {
      const bool loops = sentence.keyword == word_of("for") || sentence.keyword == word_of("while");
      loop_indent = loops ? sentence.line->indent : ~0U;
    }
    if (sentence.keyword == word_of("def") && sentence.tokens.size() > 1)
      in_inner_forward = &sentence != sentences.data() && sentence.tokens[1].word == word_of("forward");
    const sign::Set before = std::exchange(signs_, 0);
    bind_names(sentence);
    note_changes(sentence, loop_indent != ~0U);
    // A class inside a function has no unit, so the function answers for it.
    if (in_inner_forward && (signs_ & sign::kStores) != 0) signs_ |= sign::kEffect;
    signs_ |= before;
  }
  for (auto sentence = sentences.rbegin(); sentence != sentences.rend(); ++sentence) {
    if (sentence->keyword == word_of("import") || sentence->keyword == word_of("from")) continue;
    note_kept_result(*sentence);
    read_names(*sentence, !is_handed_on(*sentence));
  }
  if (drops_inner_result_ && (signs_ & sign::kCallsVariable) != 0)
    signs_ |= signs_of_forward((signs_ & sign::kCallsOwn) != 0, true);
  return signs_;
}

Word SignReader::meaning_of(const Token& token) const {
  const Word imported = roles_[token.symbol].meaning;
  return imported != 0 && token.before != '.' ? imported : token.word;
}

/// What the chain that ends at a name belongs to.
SignReader::Holds SignReader::root_of(Tokens tokens, std::size_t at) {
  const Token& root = tokens[chain_start(tokens, at)];
  if (root.word == self_) return Holds::State;
  const Holds holds = local(root).holds;
  // A library's function, such as `torch.add`, changes nothing of ours.
  const bool is_import = roles_[root.symbol].is_global && !roles_[root.symbol].is_global_variable &&
                         !roles_[root.symbol].is_defined && !is_capitalised(words_.text(root.span));
  return holds != Holds::Unbound ? holds : is_import ? Holds::Fresh : Holds::State;
}

void SignReader::bind_parameters(const Sentence& header) {
  if (header.tokens.size() < 2) return;
  Local& function = local(header.tokens[1]);
  if (header.line->indent > 0 && !roles_[header.tokens[1].symbol].is_defined)
    function.holds = Holds::Function;
  const Token* parameter = nullptr;
  for (const Token& token : header.tokens.subspan(2)) {
    if (token.depth == 1 && (token.before == '(' || token.before == ',' || token.before == '*')) {
      parameter = &token;
      if (token.word != self_) local(token).holds = token.before == '*' ? Holds::Fresh : Holds::Argument;
    } else if (token.depth == 1 && parameter != nullptr && token.word == word_of("Module")) {
      local(*parameter).is_network = true;
    } else if (token.depth == 1 && token.word == word_of("DataLoader")) {
      signs_ |= sign::kEffect;
    }
  }
}

void SignReader::bind_names(const Sentence& sentence) {
  const Tokens tokens = sentence.tokens;
  if (sentence.keyword == word_of("def")) return bind_parameters(sentence);
  if (sentence.keyword == word_of("import") || sentence.keyword == word_of("from")) return;
  if (sentence.keyword == word_of("global") || sentence.keyword == word_of("nonlocal"))
    signs_ |= sign::kStores;
  // Without a call or arithmetic, `name = self.cache` is another name for what outlives the function.
  Holds source = Holds::Fresh;
  const bool loops = sentence.keyword == word_of("for");
  for (std::size_t i = 0; i < tokens.size() && (sentence.assignment != 0 || loops); ++i) {
    const Token& token = tokens[i];
    if (is_target(sentence, token) || (token.depth > 0 && !loops)) continue;
    if (token.depth == 0 && !loops && (is_arithmetic(token.before) || is_arithmetic(token.after))) {
      source = Holds::Fresh;
      break;
    }
    if (token.after == '(' && !loops && token.word != word_of("get") && token.word != word_of("setdefault")) {
      source = token.word == word_of("getattr") && has_word(tokens, self_) ? Holds::State : Holds::Fresh;
      break;
    }
    if (token.before != '.')
      source = std::max(source, token.word == self_ ? Holds::State : local(token).holds);
  }
  bool in_targets = false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (token.word == word_of("for") || token.word == word_of("in"))
      in_targets = token.word == word_of("for");
    const bool is_bound =
        in_targets || (is_target(sentence, token) && token.before != ':') ||
        (i > 0 && (tokens[i - 1].word == word_of("as") || tokens[i - 1].word == word_of("lambda")));
    if (token.after == '(' && token.before == '.' && is_method_of_networks(token.word)) {
      local(tokens[i > 0 ? i - 1 : i]).is_network = true;
      if (loops && tokens.size() > 1)
        local(tokens[tokens[1].after == ',' && tokens.size() > 2 ? 2 : 1]).is_network = true;
    }
    if (!is_bound || token.before == '.' || token.after == '.' || token.after == '[' || token.after == '(' ||
        token.word == self_ || (!in_targets && token.depth > 0 && tokens[0].before != '('))
      continue;
    Holds& holds = local(token).holds;
    holds = std::max(holds, sentence.is_augmented ? Holds::Fresh : source);
  }
}

void SignReader::note_change_to(Holds holder) {
  if (holder == Holds::State) signs_ |= sign::kStores;
  if (holder == Holds::Argument) signs_ |= sign::kChangesArgument;
}

void SignReader::note_changes(const Sentence& sentence, bool in_loop) {
  const Tokens tokens = sentence.tokens;
  if (sentence.keyword == word_of("def")) return;
  // Storing a number or a string keeps no tensor.
  const auto is_constant = [&](const Token& token) {
    return is_target(sentence, token) || is_digit(words_.text(token.span)[0]) ||
           token.word == word_of("None") || token.word == word_of("True") || token.word == word_of("False");
  };
  if (sentence.assignment != 0 && std::ranges::all_of(tokens, is_constant)) return;
  bool repeats_target = sentence.is_augmented;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (i > 0 && token.word == tokens[0].word && sentence.assignment != 0) repeats_target = true;
    if (token.word == word_of("for")) in_loop = true;
    if (is_target(sentence, token) && token.depth == 0 && token.before != '.' && token.before != ':' &&
        (token.after == '.' || token.after == '[' ||
         (sentence.is_augmented && local(token).holds == Holds::State)))
      note_change_to(root_of(tokens, i));
    if (token.after != '(' || token.before != '.') continue;
    const std::string_view name = words_.text(token.span);
    if (adds_items(token.word) && in_loop) signs_ |= sign::kCollects;
    if (adds_items(token.word) || (name.ends_with('_') && !name.ends_with("__")))
      note_change_to(root_of(tokens, i));
  }
  if (!repeats_target || tokens.empty()) return;
  if (in_loop && (has_word(tokens, word_of("cat")) || sentence.is_augmented)) signs_ |= sign::kCollects;
  if (tokens[0].after == '[' && (has_word(tokens, word_of("to")) || has_word(tokens, word_of("cuda"))) &&
      root_of(tokens, 0) == Holds::State)
    signs_ |= sign::kMovesEntry;
}

/// Whether what a line computes goes on, attached, into a result or an attribute. Lines are given last first.
bool SignReader::is_handed_on(const Sentence& sentence) {
  const Tokens tokens = sentence.tokens;
  if (tokens.empty()) return false;
  const bool returns = sentence.keyword == word_of("return") || sentence.keyword == word_of("yield");
  const bool appends =
      sentence.assignment == 0 && tokens.size() > 1 && tokens[0].after == '.' && adds_items(tokens[1].word);
  bool is_live = returns || (appends && local(tokens[0]).is_live);
  bool is_cut = false;
  for (const Token& token : tokens) {
    if (is_target(sentence, token)) {
      is_live = is_live || (token.before != '.' && token.depth == 0 && local(token).is_live);
    } else {
      is_cut = is_cut || cuts_graph(token.word) ||
               (token.after == '(' && token.before != '.' &&
                (token.word == word_of("float") || token.word == word_of("int")));
    }
  }
  if (is_cut || sentence.compares || sentence.keyword == word_of("assert")) signs_ |= sign::kReads;
  if (!is_live || is_cut || (sentence.compares && !has_word(tokens, word_of("if")))) return false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (is_target(sentence, token) ||
        (token.after == '.' && i + 1 < tokens.size() && is_about_shape(tokens[i + 1].word)))
      continue;
    Local& used = local(token);
    used.is_live = used.is_live || token.before != '.';
    used.is_returned = used.is_returned || (returns && token.after != '.' && token.after != '(');
  }
  return true;
}

void SignReader::note_kept_result(const Sentence& sentence) {
  const Tokens tokens = sentence.tokens;
  if (sentence.assignment == 0 || tokens.empty() || tokens[0].after != '.') return;
  for (const Token& token : tokens.subspan(1)) {
    if (token.after != '.' && token.after != '(' && local(token).is_returned) signs_ |= sign::kKeepsResult;
  }
}

void SignReader::read_names(const Sentence& sentence, bool is_dropped) {
  const Tokens tokens = sentence.tokens;
  if (sentence.keyword == word_of("def")) {
    // A default may be a class or a function to call, and an annotation is not.
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i].before == '=' && tokens[i].after != '.') refer(tokens, i, 0);
    }
    return;
  }
  if (sentence.keyword == word_of("class")) {
    for (const Token& base : tokens.subspan(1)) {
      const std::string_view name = words_.text(base.span);
      if (base.depth > 0 && contains_any(name, {"Dataset", "Lightning"})) signs_ |= sign::kEffect;
      if (base.depth > 0 && (name == "Module" || name == "Function")) signs_ |= sign::kMakesNetwork;
    }
  }
  bool has_state = false;
  bool has_argument = false;
  bool tests_type = false;
  Word assigned = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    tests_type = tests_type || token.word == word_of("isinstance") || token.word == word_of("issubclass");
    if (token.word == word_of("collate_fn") && token.before == '.' && is_target(sentence, token))
      signs_ |= sign::kEffect;
    if (token.after == '.' || token.after == '(' || token.depth == 0) continue;
    const Holds holds = token.before != '.'                    ? local(token).holds
                        : i > 0 && tokens[i - 1].word == self_ ? Holds::State
                                                               : Holds::Unbound;
    has_state = has_state || holds == Holds::State;
    has_argument = has_argument || holds == Holds::Argument;
    // What is handed a network may well call it.
    if (local(token).is_network && token.after != '=') signs_ |= sign::kUsesNetwork;
  }
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    // `layers[i](x)` and `make_layer()(x)`, unlike a look-up in a table of functions.
    if (token.is_result_called && (token.before == '.' || !roles_[token.symbol].is_global_variable))
      note_forward(tokens, i, is_dropped);
    if (token.depth == 0 && is_target(sentence, token) && token.before != ':' && token.after != '.')
      assigned = token.word;
    if (token.after != '(') {
      const bool may_be_code = token.before == '.' || roles_[token.symbol].is_global;
      if (may_be_code && token.after != '.' && token.after != '=' && !tests_type &&
          !is_target(sentence, token))
        refer(tokens, i, assigned);
      continue;
    }
    read_call(tokens, i, is_dropped);
    if (Reference* reference = refer(tokens, i, assigned)) {
      reference->is_called = true;
      reference->is_dropped = reference->is_dropped || is_dropped;
      reference->is_given_state = reference->is_given_state || has_state;
      reference->is_given_argument = reference->is_given_argument || has_argument;
    }
  }
}

void SignReader::read_call(Tokens tokens, std::size_t at, bool is_dropped) {
  const Token& callee = tokens[at];
  const NameRole& role = roles_[callee.symbol];
  const bool is_attribute = callee.before == '.';
  const Token* receiver = is_attribute && at > 0 && tokens[at - 1].after == '.' ? &tokens[at - 1] : nullptr;
  const Word owner = receiver != nullptr ? meaning_of(*receiver) : 0;
  const bool has_input = words_.text({callee.span.end, callee.span.end + 2}) != "()";
  const Word word = meaning_of(callee);
  // A module's `eval` takes no argument, unlike the many other methods of that name.
  if (word != word_of("eval") || !has_input) signs_ |= signs_of_call(word, is_attribute);

  const bool is_loaded = word == word_of("from_pretrained") || word == word_of("from_config");
  if ((owner == word_of("nn") && is_capitalised(words_.text(callee.span)) && word != word_of("Parameter")) ||
      owner == word_of("models") || (!is_attribute && role.makes_network) ||
      (is_loaded && receiver != nullptr && contains_any(words_.text(receiver->span), {"Model", "For"})))
    signs_ |= sign::kMakesNetwork;

  const Local& variable = local(callee);
  if (!is_attribute && variable.holds == Holds::Function)
    drops_inner_result_ = drops_inner_result_ || is_dropped;
  const bool is_variable =
      is_attribute ? (role.is_assigned_attribute && !role.is_defined) || word == word_of("forward") ||
                         (receiver != nullptr && local(*receiver).is_network && !is_method_of_networks(word))
                   : variable.holds > Holds::Function || (callee.word == self_ && self_ != word_of("cls")) ||
                         role.is_global_variable;
  if (!is_variable || !has_input) return;
  note_forward(tokens, at, is_dropped);
  if (variable.is_network || (receiver != nullptr && local(*receiver).is_network))
    signs_ |= sign::kUsesNetwork;
}

void SignReader::note_forward(Tokens tokens, std::size_t callee, bool is_dropped) {
  const Token& root = tokens[chain_start(tokens, callee)];
  const bool is_own = root.word == self_ || (root.word == word_of("getattr") && callee + 1 < tokens.size() &&
                                             tokens[callee + 1].word == self_);
  const Holds holder = is_own ? Holds::State : local(root).holds;
  signs_ |= signs_of_forward(holder == Holds::State, is_dropped);
  if (holder == Holds::Argument) signs_ |= sign::kCallsArgument;
}

/// Null when the name cannot lead to other code.
Reference* SignReader::refer(Tokens tokens, std::size_t at, Word assigned) {
  const Token& last = tokens[at];
  std::size_t first = at;
  while (first > 0 && at - first < kLongestChain && tokens[first].before == '.' &&
         tokens[first - 1].after == '.')
    --first;
  const Token& root = tokens[first];
  Via via = Via::Other;
  if (root.before == '.') {
    if (first == at && tokens[chain_start(tokens, at)].word == word_of("super")) via = Via::Super;
  } else if (root.word == self_ && at == first + 1) {
    via = Via::Self;
  } else if (local(root).holds == Holds::Unbound || roles_[root.symbol].is_global_variable) {
    // A star import may bring any name that is called.
    if (roles_[root.symbol].is_global || (last.after == '(' && root.word != self_ && !is_keyword(root.word)))
      via = Via::Global;
  }
  if (via == Via::Other && (last.after != '(' || last.before != '.' || at == 0)) return nullptr;
  const Span span{via == Via::Global ? root.span.begin : last.span.begin, last.span.end};
  // In `Trainer().fit()` the class stands for its instance.
  const Word holder = via == Via::Global  ? assigned
                      : via == Via::Other ? tokens[first < at ? at - 1 : chain_start(tokens, at)].word
                                          : 0;
  std::uint32_t& known = local(last).references[static_cast<std::size_t>(via)];
  if (known == 0 || references_[known - 1].holder != holder ||
      (via == Via::Global && words_.text(references_[known - 1].span) != words_.text(span))) {
    references_.push_back({last.word, span, holder, via});
    known = static_cast<std::uint32_t>(references_.size());
  }
  return &references_[known - 1];
}

}  // namespace torchleak
