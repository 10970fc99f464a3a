#pragma once

#include <map>
#include <set>
#include <tuple>

#include "flow/arguments.hpp"
#include "flow/budget.hpp"
#include "flow/interpret.hpp"
#include "flow/shared_values.hpp"
#include "source/function_ref.hpp"

namespace torchleak {

/// Runs Python over abstract values and records what happens in a Trace. It knows no rule.
/// Each group of members below is defined in the file that is named above it.
class Interpreter {
 public:
  Interpreter(const Index& index, const Extent& extent, Trace& trace);

  void run(const File& file);

 private:
  using Action = FunctionRef<void()>;
  using Producer = FunctionRef<Value*()>;
  using Consumer = FunctionRef<void(Value*)>;
  using Mapper = FunctionRef<Value*(Value*)>;

  /// A path that returned, broke or continued, and waits for the others to arrive.
  struct Exit {
    Changes changes;
    Value* result;
    const Guard* guard;
  };
  struct Junction {
    std::size_t checkpoint;
    const Guard* guard;
    ShortList<Exit> exits;
  };
  struct Frame {
    Value* scope = nullptr;
    Value* function = nullptr;
    Value* self = nullptr;
    /// The names declared `global` or `nonlocal`, with their scopes.
    std::vector<std::pair<std::string_view, Value*>> outer_names;
    Junction* returns = nullptr;
    Junction* breaks = nullptr;
    Junction* continues = nullptr;
    const Consumer* on_yield = nullptr;
    /// The module whose `training` flag it has read.
    Value* mode_reader = nullptr;
    /// Where the call lists the statements that it runs, if they count.
    std::vector<const Node*>* reached = nullptr;
  };
  /// For each cell that a first pass wrote: its contents, and the data in it.
  using AfterFirstPass = ShortMap<const Cell*, std::pair<Value*, Values>>;
  enum class Flow : std::uint8_t { Running, Left, Raised };
  struct OutOfBudget {};

  // interpreter.cpp: making values and recording effects
  Place here();
  void spend_step();
  const Context* enter(const File& file, const Value* function, const Value* self, const Loop* loop);
  Value* make(Kind kind, Op op, const Values& inputs, Value* base = nullptr);
  Value* make(Kind kind, Op op = Op::Other, std::initializer_list<Value*> inputs = {}, Value* base = nullptr);
  Value* unknown(Op op = Op::Other) { return make(Kind::Unknown, op); }
  Value* part_of(Value* whole, Op op, std::string_view key = {});
  Value* plain(const Values& inputs = {}, Op op = Op::Other);
  Value* constant(std::string_view text, Op op = Op::Other);
  Value* boolean(bool value) { return value ? true_ : false_; }
  Value* read(const Value& owner, std::string_view key, Slot slot);
  void write(Cell& cell, Value* value);
  void record_write(const Cell& cell, Write::How how, Value* value, const Value* key = nullptr);
  void record(Effect effect, Value* subject, Value* detail = nullptr, Value* result = nullptr);
  Values data_in(Values values);
  Values reachable_from(const Values& values);
  void escape(const Values& values, Escape::Through through, Acts may = kAnyAct, const Value* call = nullptr);
  Roles roles_under(const Value& grad_switch) const;
  const Value* autograd();

  // branches.cpp: conditions, and joining paths
  void assume(const Value& condition, bool holds, int depth = 0);
  Value* branch(Value* condition, Producer then, Producer otherwise);
  Value* choose(Value* condition, Value* first, Value* second);
  Value* any_of(const Values& options);
  Value* resolve(Value* value);
  Value* for_each_option(Value* value, Mapper action);
  bool is_worth_splitting(Value& value);
  void merge(Value* condition, const Changes& first, const Changes& second);
  void leave(Junction* junction, Value* result);
  Value* rejoin(Junction& junction, Value* result);
  Value* test(Op op, std::string_view name, Value* left, Value* right);
  Value* negate(Value* value);

  // statements.cpp
  void execute(const Node* statement);
  void execute_assignment(const Node& statement);
  void execute_augmented(const Node& statement);
  void execute_try(const Node& statement);
  void execute_with(const Node& statement, std::size_t item);
  void within(Value* manager, Consumer body);
  void always(Action action);
  void assign(const Node& target, Value* value);
  void unpack(const Node& targets, Value* value);
  void remove(const Node& target);
  void declare_outer(const Node& statement);

  // loops.cpp
  void execute_loop(const Node& statement);
  void iterate(Value* iterable, Consumer body);
  void repeat(Value* iterable, bool is_driver, FunctionRef<void(Loop&)> pass);
  void replace_rewritten_values(const Loop& loop, std::size_t first_write);
  void run_pass(Action body);
  void record_carries(const Loop& loop, std::size_t first_write, std::size_t second_write,
                      const AfterFirstPass& after_first);
  Value* comprehension(const Node& node);
  void comprehension_clause(const Node& node, std::size_t clause, Value* result);

  // iteration.cpp
  std::optional<Values> exact_items(Value* iterable);
  std::optional<Values> exact_adapter_items(const Value& adapter);
  Value* element_of(Value* iterable);
  Value* key_of(Value* dict);
  Value* adapter_element(Value* adapter);
  Value* generator_element(Value* generator);
  void run_generator(Value* generator, Consumer on_yield);

  // expressions.cpp
  Value* evaluate(const Node& node);
  Value* evaluate_form(const Node& node);
  Values evaluate_all(Nodes nodes);
  Value* evaluate_sequence(const Node& node);
  Value* evaluate_dict(const Node& node);
  Value* evaluate_call(const Node& node);
  Arguments evaluate_arguments(Nodes nodes);
  Value* binary(std::string_view operation, Value* left, Value* right);
  Value* overloaded(std::string_view operation, Value* left, Value* right);
  Value* compare(std::string_view operation, Value* left, Value* right);

  // names.cpp: scopes and imports
  Value* load_name(std::string_view name);
  void store_name(std::string_view name, Value* value);
  Value* global(Value* space, std::string_view name);
  Value* bind_lazily(Value* space, std::string_view name);
  Value* star_imported(Value* space, std::string_view name);
  Value* namespace_of(const PythonModule& module);
  Value* import_module(const File& importer, std::string_view name);
  Value* follow_import(const Value& import);
  void execute_import(const Node& statement);
  Value* library(std::string_view name);

  // classes.cpp
  Value* define_function(const Node& definition);
  static const Function& header_of(const Value& function);
  Value* decorated(Value* function);
  Value* define_class(const Node& definition);
  Value* class_member(const Value& type, std::string_view name, const Value* after = nullptr);
  Value* method_of(Value* object, std::string_view name);
  Value* bind(Value* member, Value* instance, Value* type);
  Value* new_instance(Value* type);
  Value* instantiate(Value* type, const Arguments& arguments);
  void fill_record(Value* object, const Arguments& arguments);
  Value* is_instance(Value* value, Value* type);
  Value* clone(Value* value, std::map<const Value*, Value*>& copies);

  // attributes.cpp
  Value* attribute(Value* object, std::string_view name);
  Value* known_attribute(Value* object, std::string_view name);
  Value* unknown_attribute(Value* object, std::string_view name);
  void set_attribute(Value* object, std::string_view name, Value* value);
  void hold(Value* holder, Value* value);

  // calls.cpp
  Value* call(Value* callee, const Arguments& arguments);
  Value* call_method(const Value& method, const Arguments& arguments);
  Value* call_member(Value* receiver, std::string_view name, const Arguments& arguments);
  Value* call_inherited(Value* receiver, std::string_view name, const Arguments& arguments);
  Prospect prospect_of(const Value& function);
  Acts acts_of(const Value& function) { return prospect_of(function).all; }
  Value* call_function(Value* function, const Arguments& arguments);
  static std::string_view annotated_type(const Value& function, const Node& parameter);
  Value* bind_parameters(Value* function, const Arguments& arguments);
  Value* run_function(Value* function, Value* scope, const Consumer* on_yield);

  // unread_calls.cpp
  Value* skip_function(Value* function, const Arguments& arguments);
  Acts acts_of_unknown(const Value& callee, const Value* receiver);
  Value* call_unknown(Value* callee, Value* receiver, const Arguments& arguments);
  Value* dispatch(Value* receiver, std::string_view name, const Arguments& arguments);

  // containers.cpp
  Value* make_list(const Values& items, bool exact = true);
  Value* make_tuple(const Values& items);
  Value* make_dict();
  Value* contents(Value* container) { return read(container->identity(), kContents, Slot::Internal); }
  void set_contents(Value* container, Value* previous, const Values& added, bool exact);
  Values members(Value* container);
  Changes entries_of(const Value& dict);
  void append(Value* container, Value* item, bool exact = true);
  void extend(Value* container, Value* items);
  void update(Value* dict, const Arguments& arguments);
  void clear(Value* container);
  Value* item(Value* container, Value* key);
  Value* keyed_part(Value* container, Value* key);
  Value* list_item(Value* list, Value* key);
  Value* dict_item(Value* dict, Value* key, Value* fallback);
  void set_item(Value* container, Value* key, Value* value);
  void store_item(Value* container, Value* key, Value* value);
  Value* make_default_dict(Value* factory);
  Value* container_method(Value* container, std::string_view name, const Arguments& arguments);
  Value* dict_method(Value* dict, std::string_view name, const Arguments& arguments);

  // builtins.cpp
  Value* call_builtin(std::string_view name, const Arguments& arguments);
  Value* container_builtin(std::string_view name, const Arguments& arguments);
  Value* reflection_builtin(std::string_view name, const Arguments& arguments);
  Value* named_tuple(const Arguments& arguments);

  // library.cpp: applying a model
  const Model* method_model(const Value& receiver, std::string_view name) const;
  Value* apply(const Model& model, Value* callee, Value* receiver, const Arguments& arguments);
  Value* library_result(const Model& model, Value* receiver, Value* subject, const Arguments& arguments);
  Value* library_object(const Model& model, const Arguments& arguments);
  Value* grad_switch(const Model& model, const Arguments& arguments);
  Value* switch_by_hand(Value* grad_switch, bool enters);
  Value* perform(const Model& model, Value* receiver, Value* subject, const Arguments& arguments);

  // tensors.cpp
  Value* derive(Op op, Link link, const Values& inputs);
  Value* tensor_call(const Model& model, Value* subject, const Arguments& arguments);
  Value* pair_call(const Model& model, Value* subject, const Arguments& arguments);
  Value* move(const Model& model, Value* subject, const Arguments& arguments);
  Value* mutate(Value* tensor, Value* result, const Value* key = nullptr, Value* stored = nullptr);
  Value* require_grad(Value* subject, Value* wanted);
  void place_result(Value& result, const Model& model, const Arguments& arguments);
  Device device_named_by(Value* value);

  // modules.cpp
  Value* as_forward(Value* module, std::string_view method, const Arguments& arguments, Producer run);
  Value* call_module(Value* module, const Arguments& arguments);
  void add_layers(Value* module, Value* layers);
  Value* run_layers(Value* module, const Arguments& arguments);
  Value* call_layer(Value* layer, const Arguments& arguments);
  void run_hook(const Event& hook, Value* input, Value* output);
  void run_backward_hooks();
  Value* module_effect(const Model& model, Value* module, const Arguments& arguments);
  void note_use_of_mode(const Model& model, const Arguments& arguments);
  bool call_on_submodules(Value& receiver, std::string_view name, const Arguments& arguments);
  Value* training_flag(Value* module);

  // training.cpp
  Value* backward(const Model& model, Value* receiver, const Arguments& arguments);
  Value* differentiate(Value* function);
  Value* step(Value* receiver, Value* subject, const Arguments& arguments);
  Value* make_loader(const Model& model, const Arguments& arguments);
  Value* prepare(const Model& model, const Arguments& arguments);

  // drivers.cpp: the loops that frameworks own
  Value* drive_dataset(Value* dataset, Value* collate, Value* loader);
  void drive_module(Value* module);
  void drive_lightning(Value* module);
  void drive_lightning_batches(Value* module, std::string_view stage, std::string_view step_name);
  void drive_autograd_function(Value* type);
  void drive_idle_hooks(std::size_t first_hook);
  Value* call_with_unknowns(Value* callee, Values leading = {});

  // entries.cpp
  Entry& run_entry(Entry entry, const Value* function, Action body);
  const Entry& run_isolated(Entry entry, Value* function, Producer body);
  bool is_root(const Value& function, const Value* heir);
  void run_roots(const Entry& setup, Values functions, Value* self);
  void run_root(const Entry& setup, Value* function, Value* self);
  bool takes_one_step(const Entry& entry) const;

  // class_entries.cpp
  Values methods_to_run(Value* type);
  bool only_computes(const Value& type, const Values& methods);
  void run_class(const Entry& top_level, Value* type);

  static constexpr std::string_view kMemoized = "memoized";

  const Index& index_;
  const Models& models_;
  Extent extent_;
  Trace& trace_;
  Heap& heap_;

  const File* file_ = nullptr;
  Entry* entry_ = nullptr;
  Frame* frame_ = nullptr;
  const Context* context_ = nullptr;
  const Guard* guard_ = nullptr;
  const Node* node_ = nullptr;
  const Node* statement_ = nullptr;
  Roles roles_;
  Flow flow_ = Flow::Running;
  Time clock_ = 0;
  /// Scopes made after this time are unknown to every open branch, so their writes need no journal.
  Time branch_began_ = 0;
  const Loop* loop_ = nullptr;
  /// Set during a second pass, where inner loops have already shown what they carry.
  bool single_pass_ = false;
  /// The loops that the entry has come to.
  std::unordered_set<const Node*> repeated_;
  std::size_t unrolled_ = 1;
  Budget budget_;
  /// Those that might have mattered to a rule.
  std::size_t calls_skipped_ = 0;
  std::size_t depth_ = 0;
  Forward* forward_ = nullptr;
  /// Set by `with` and decorators. Otherwise the global switch in `world_` decides.
  Value* scoped_grad_ = nullptr;

  Value* world_ = nullptr;
  Value* none_ = nullptr;
  Value* true_ = nullptr;
  Value* false_ = nullptr;
  /// The functions and classes that the file under analysis defines.
  Values defined_;
  std::unordered_set<const Node*> classes_run_;
  /// The functions that have run, alone and with the class of their `self`.
  std::set<Reached> called_;
  /// The statements of the file under analysis that have run.
  std::unordered_set<const Node*> executed_;
  std::unordered_map<const Node*, Prospect> prospects_;
  std::unordered_set<const Function*> called_in_loop_;
  std::map<const void*, Value*> namespaces_;
  /// Equal tests and choices are one value, which is what keeps repeated conditions correlated.
  SharedValues shared_;
};

}  // namespace torchleak
