#include <algorithm>

#include "flow/interpreter.hpp"
#include "flow/limits.hpp"
#include "syntax/survey.hpp"

namespace torchleak {
namespace {

void for_each_word(std::string_view code, const auto& visit) {
  while (!code.empty()) {
    const std::string_view word = leading_name(code);
    if (!word.empty()) visit(word);
    code.remove_prefix(skip_spaces(code, std::max<std::size_t>(1, word.size())));
  }
}

/// Most methods of a network only compute. Running each of them on its own would find nothing, at great cost.
bool only_computes(const Value& method) {
  const std::string_view code = method.place.file().tree().code(method.syntax->span);
  if (contains_any(code, {"backward", "grad", "eval(", "train(", "hook", "register_", "setattr",
                          "empty_cache", "collect(", "plt.", "item()", "numpy()", "global "}))
    return false;
  for (const std::string_view line : split(code, '\n')) {
    const std::string_view statement = trim(line);
    const std::size_t assignment = statement.find("= ");
    const bool sets_attribute = assignment != std::string_view::npos &&
                                contains(statement.substr(0, assignment), ".") &&
                                !contains(statement.substr(0, assignment), "(");
    const bool changes_in_place = contains(statement, "_(") || contains(statement, "update");
    const bool appends = contains_any(statement, {".append(", ".extend(", ".insert(", ".add(", "+= ["});
    const std::string_view holder = leading_name(statement);
    const std::string_view rest = statement.substr(holder.size());
    const bool is_local =
        (rest.starts_with(".append(") || rest.starts_with(".extend(") || rest.starts_with(" += [")) &&
        contains(code, std::string(holder) + " = ");
    if (sets_attribute || (changes_in_place && contains(statement, ".")) || (appends && !is_local))
      return false;
  }
  return true;
}

}  // namespace

void Interpreter::run(const File& file) {
  file_ = &file;
  const PythonModule* importable =
      project_.find_module(file, file.path().stem() == "__init__" ? "." : "." + file.path().stem().string());
  trace_.module = importable != nullptr && importable->file == &file ? *importable : PythonModule{&file, {}};
  world_ = &heap_.make(Kind::Object, {});

  Frame frame;
  frame_ = &frame;
  const Entry& top_level = run_entry(nullptr, nullptr, nullptr, false, [&] {
    world_->place = here();
    none_ = constant("None");
    true_ = constant("True");
    false_ = constant("False");
    heap_.cell(*world_, "grad", Slot::Internal).value = true_;
    frame.scope = namespace_of(trace_.module);
    if (focus_.runs_everything) {
      execute(&file.tree().top_level());
    } else {
      define_relevant();
    }
    flow_ = Flow::Running;
    drive_idle_hooks(0);
  });
  // Callers from outside find autograd as it is by default, unless the file has switched it off for good.
  Cell& grad = heap_.cell(*world_, "grad", Slot::Internal);
  if (grad.value == nullptr) grad.value = true_;

  // Running a function can define more: its closures and local classes.
  for (std::size_t done = 0; done < defined_.size();) {
    const Values batch(defined_.begin() + static_cast<long>(done), defined_.end());
    done = defined_.size();
    Values functions;
    std::ranges::copy_if(batch, std::back_inserter(functions),
                         [](const Value* value) { return value->kind == Kind::Function; });
    run_uncalled(top_level, functions, nullptr);
    for (Value* type : batch) {
      if (type->kind == Kind::Class && classes_run_.insert(type->syntax).second) run_class(top_level, type);
    }
  }
}

/// Instead of running the top level, which then binds its names as they are needed, like any other module's.
void Interpreter::define_relevant() {
  for (const Unit& unit : file_->survey().units) {
    if (unit.kind == Unit::Kind::TopLevel || unit.owner != Unit::kNone ||
        focus_.relevance->level(*file_, unit.span.begin) == Relevance::Level::None)
      continue;
    if (file_->tree().bindings(unit.name).empty()) return execute(&file_->tree().top_level());
    global(frame_->scope, unit.name);
  }
}

Entry& Interpreter::run_entry(const Entry* setup, const Value* function, Value* self, bool is_driven,
                              Action body) {
  Entry& entry = trace_.entries.emplace_back(
      Entry{.setup = setup, .self = self, .is_driven = is_driven, .begin = ++clock_});
  if (function != nullptr) entry.function = &as_function(*function->syntax);
  entry_ = &entry;
  steps_ = 0;
  level_ = function != nullptr      ? relevance_of(*function)
           : focus_.runs_everything ? Relevance::Level::Clear
                                    : Relevance::Level::Faint;
  is_rationed_ = level_ != Relevance::Level::Clear || earlier_steps_ > limits::kStepsPerFile;
  guard_ = nullptr;
  context_ = nullptr;
  static constexpr Node kNoCode{.kind = Syntax::Block};
  node_ = statement_ = function != nullptr      ? function->syntax
                       : focus_.runs_everything ? &file_->tree().top_level()
                                                : &kNoCode;
  entry.file = function != nullptr ? &function->place.file() : file_;
  context_ = enter(*entry.file, nullptr, nullptr, nullptr);
  try {
    body();
  } catch (const OutOfBudget&) {
    entry.ran_out_of_budget = true;
  }
  flow_ = Flow::Running;
  if (level_ == Relevance::Level::Clear) earlier_steps_ += steps_;
  return entry;
}

/// Runs an entry and takes its writes back, so that no entry depends on the order of the others.
void Interpreter::run_isolated(const Entry* setup, Value* function, Value* self, bool is_driven,
                               Producer body) {
  const Override began(branch_began_, ++clock_);
  const std::size_t checkpoint = heap_.checkpoint();
  const std::size_t first_hook = trace_.events(Effect::Hook).size();
  const Entry& entry = run_entry(setup, function, self, is_driven, [&] {
    Values kept{body()};
    if (kept[0]->kind == Kind::Generator)
      run_generator(kept[0], [&](Value* value) { escape({value}, Escape::Through::Result); });
    flow_ = Flow::Running;
    // Whatever it left in older objects may be used by code that we have not seen.
    for (const Change& change : heap_.changes_since(checkpoint)) {
      const Value& owner = *change.cell->owner;
      if (owner.kind != Kind::Scope && (owner.place.time < entry_->begin || owner.kind == Kind::Unknown))
        kept.push_back(change.value);
    }
    escape(kept, Escape::Through::Result);
    drive_idle_hooks(first_hook);
  });
  called_.insert(entry.function);
  heap_.undo(checkpoint);
}

Relevance::Level Interpreter::relevance_of(const Value& definition) const {
  return focus_.relevance == nullptr
             ? Relevance::Level::Clear
             : focus_.relevance->level(definition.place.file(), definition.syntax->span.begin);
}

bool Interpreter::is_passed_over(const Value& definition) const {
  return !focus_.runs_everything && relevance_of(definition) == Relevance::Level::None;
}

bool Interpreter::was_called(const Value& function) const {
  return called_.contains(&as_function(*function.syntax));
}

void Interpreter::run_uncalled(const Entry& setup, Values functions, Value* self) {
  std::erase_if(functions,
                [&](const Value* function) { return was_called(*function) || is_passed_over(*function); });
  const auto code_of = [](const Value* function) {
    return function->place.file().tree().code(function->syntax->span);
  };
  // Those that no other one mentions go first, so that helpers are met through their callers.
  std::unordered_map<std::string_view, int, TextHash> mentions;
  for (const Value* function : functions) mentions[function->syntax->text] = 0;
  for (const Value* function : functions) {
    if (functions.size() == 1) break;
    for_each_word(code_of(function), [&](std::string_view word) {
      if (const auto found = mentions.find(word); found != mentions.end() && word != function->syntax->text)
        ++found->second;
    });
  }
  std::ranges::stable_sort(functions, {},
                           [&](const Value* function) { return mentions[function->syntax->text] > 0; });
  for (Value* function : functions) {
    if (was_called(*function)) continue;
    run_isolated(&setup, function, self, false, [&] {
      Value* callee = self != nullptr ? bind(function, self, self->base) : decorated(function);
      const bool is_property = self != nullptr && decorated(function)->has(Mark::Property);
      return is_property ? callee : call_with_unknowns(callee);
    });
  }
}

void Interpreter::run_class(const Entry& top_level, Value* type) {
  if (is_passed_over(*type)) return;
  const auto function_named = [&](std::string_view name) -> Value* {
    Value* member = class_member(*type, name);
    return member != nullptr && member->kind == Kind::Function ? member : nullptr;
  };
  Values methods;
  for (const Cell* cell = type->cells; cell != nullptr; cell = cell->next) {
    const Value* member = cell->value;
    if (member != nullptr && member->kind == Kind::Function && member->syntax->kind == Syntax::Def &&
        !member->inputs.empty() && cell->key != "__init__") {
      methods.insert(methods.begin(), cell->value);
    }
  }
  const bool is_layer = type->has(Mark::Module) && !type->has(Mark::Lightning);
  const auto is_inert = [](const Value* method) { return only_computes(*method); };
  const std::string_view code = file_->tree().code(type->syntax->span);
  const auto names_helper_with_effects = [&] {
    bool found = false;
    for_each_word(code, [&](std::string_view word) {
      const auto [first, last] = defined_functions_.equal_range(word);
      found = found ||
              std::any_of(first, last, [](const auto& helper) { return !only_computes(*helper.second); });
    });
    return found;
  };
  if (is_layer && std::ranges::all_of(methods, is_inert) &&
      !contains_any(code, {"hook", "register_buffer"}) && !names_helper_with_effects())
    return;
  if (type->has(Mark::AutogradFunction)) {
    if (Value* forward = function_named("forward")) {
      run_isolated(&top_level, forward, nullptr, true, [&] {
        drive_autograd_function(type);
        return none_;
      });
    }
    return;
  }
  const auto undriven = [&](std::string_view name) -> Value* {
    Value* function = read(*type, name, Slot::Attribute) != nullptr ? function_named(name) : nullptr;
    return function != nullptr && !called_in_loop_.contains(&as_function(*function->syntax)) ? function
                                                                                             : nullptr;
  };
  Value* item_access = nullptr;
  if (type->has(Mark::Dataset)) {
    item_access = undriven(function_named("__getitem__") != nullptr ? "__getitem__"
                           : function_named("get") != nullptr       ? "get"
                                                                    : "__iter__");
    // A subclass may override only the helpers of an inherited `__getitem__`.
    if (read(*type, "__getitem__", Slot::Attribute) == nullptr && item_access == nullptr)
      item_access = function_named("__getitem__");
  }
  Value* training_step = nullptr;
  if (type->has(Mark::Lightning) && !methods.empty())
    training_step = function_named("training_step") != nullptr ? function_named("training_step") : methods[0];
  Value* forward = is_layer ? undriven("forward") : nullptr;
  if (forward != nullptr && is_passed_over(*forward)) forward = nullptr;
  Value* constructor = function_named("__init__");
  const auto is_done = [&](const Value* method) { return was_called(*method); };
  if (item_access == nullptr && training_step == nullptr && forward == nullptr &&
      std::ranges::all_of(methods, is_done) && (constructor == nullptr || was_called(*constructor))) {
    return;
  }

  const Override began(branch_began_, ++clock_);
  const std::size_t checkpoint = heap_.checkpoint();
  const std::size_t first_hook = trace_.events(Effect::Hook).size();
  Value* self = nullptr;
  Entry& built = run_entry(&top_level, constructor, nullptr, false, [&] {
    self = new_instance(type);
    const Override constructing(roles_, Roles{.constructor = true});
    const Override share(network_deadline_, is_layer ? deadline_for_network() : 0);
    if (constructor != nullptr) call_with_unknowns(bind(constructor, self, type));
    flow_ = Flow::Running;
    escape(data_in(reachable_from({self})), Escape::Through::Result);
  });
  built.self = self;
  if (built.ran_out_of_budget) return heap_.undo(checkpoint);
  if (item_access != nullptr) {
    run_isolated(&built, item_access, self, true, [&] {
      drive_dataset(self, nullptr, nullptr);
      return none_;
    });
  }
  if (training_step != nullptr)
    run_isolated(&built, training_step, self, true, [&] {
      drive_lightning(self);
      return none_;
    });
  if (forward != nullptr)
    run_isolated(&built, forward, self, true, [&] {
      drive_module(self);
      return none_;
    });
  if (constructor != nullptr && trace_.events(Effect::Hook).size() > first_hook) {
    run_isolated(&built, constructor, self, true, [&] {
      drive_idle_hooks(first_hook);
      return none_;
    });
  }
  // A framework decides whether autograd is on in its other hooks.
  const Override mode(scoped_grad_, type->has(Mark::Lightning) ? unknown() : nullptr);
  run_uncalled(built, methods, self);
  heap_.undo(checkpoint);
}

}  // namespace torchleak
