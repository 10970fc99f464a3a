#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "flow/place.hpp"
#include "flow/recycler.hpp"
#include "project/project.hpp"

namespace torchleak {

struct Model;

/// The comments say what a Value's `base`, `inputs` and `text` hold.
enum class Kind : std::uint8_t {
  Unknown,    // anything at all; `op` says where it came from
  Constant,   // text: its spelling
  Plain,      // a number, string or array: no tensor
  Tensor,     // the result of a tensor operation or of arithmetic
  Choice,     // one of inputs; base: the condition that picks the first of two, if known
  Contents,   // one state of a container; base: the state before; inputs: what was added
  Object,     // base: its class, if the project defines it; text: its library type
  Function,   // base: the scope that it closes over
  Method,     // base: the function; inputs: arguments bound in front
  Class,      // inputs: its ancestors in lookup order; base: the scope around it
  Super,      // base: the instance; inputs: the class to look behind
  Scope,      // a call's variables; base: the scope around it
  Namespace,  // a module of the project
  Import,     // an import not yet followed; base: the scope it was written in
  Library,    // text: a dotted name outside the project
  Generator,  // a call not yet run; base: the function; inputs: its bound scope
  Adapter,    // enumerate, zip and the like over inputs
  Device,
  GradSwitch,  // no_grad and its kin; base: whether autograd is on
};

enum class Op : std::uint8_t {
  Other,
  // Where an unknown value came from.
  Parameter,
  Attribute,  // of base
  Item,       // of base; text: the key, if constant
  Element,    // of base, by iteration
  Call,       // of base
  Weights,    // all the parameters of base
  Children,   // the submodules of base
  // Tensor operations.
  Add,
  Scale,  // the other arithmetic operators
  Concatenate,
  Move,      // to a device or a type; on a module it gives the module itself
  View,      // indexing
  Layer,     // base: the library layer that was called
  Leaf,      // asks for gradients; base: the module that it is a weight of, if known
  Gradient,  // of base
  Mutation,  // base after an operation in place
  Rearm,     // requires_grad_() on the input
  // Plain values.
  Not,
  Compare,  // text: the operator
  TypeTest,
  Modulo,
  Length,
  Key,  // of a dict
  Number,
  String,
  // Adapters.
  Range,
  Enumerate,
  Zip,
  Map,
  Keys,
  Values,
  Items,
};

/// How the autograd graph of a value's inputs reaches the value.
enum class Link : std::uint8_t { Cut, Maybe, Kept };

/// `Chosen` is a device that comes from configuration.
enum class Device : std::uint8_t { Unknown, Host, Chosen, Gpu };

enum class Size : std::uint8_t { Unknown, Scalar, Small, Large };

/// What a value has been made as, or seen used as.
enum class Mark : std::uint8_t {
  List,
  Tuple,
  Dict,
  Record,   // fields come from the constructor's arguments
  Exact,    // contents whose order and length are known
  Bounded,  // a container that drops what it holds
  Open,     // may hold or inherit things that we have not seen
  Module,
  Trainable,  // a library layer with weights
  ModeDependent,
  Criterion,
  Opaque,  // a library model, whose layers we cannot see
  StartsInEval,
  Copied,
  Restored,  // a module whose weights were loaded
  Scatters,  // a module that moves its own inputs
  Lightning,
  Engine,  // steps and clears by itself
  Optimizer,
  Scaler,
  Dataset,
  Loader,
  AutogradFunction,
  Removed,    // a hook's handle
  Discarded,  // the result of a statement
  UsedAsTensor,
  Multiplied,  // so it is a number or a tensor
  Mutated,
  Random,
  Volatile,  // PyTorch 0.3's way to turn autograd off
  Bulky,     // used as a network's input or a dense target
  Averages,  // needs floating-point input
  Entered,   // the manager of a `with`
  Scores,    // compares or ranks its inputs
  Assumed,   // an input that a driver takes to be attached
  Static,
  ClassMethod,
  Property,
  ContextManager,
  GradUnknown,  // wrapped in a decorator that we cannot read
};

class Marks {
 public:
  constexpr bool has(Mark mark) const { return (bits_ & bit(mark)) != 0; }
  constexpr void add(Mark mark) { bits_ |= bit(mark); }
  constexpr void add(Marks marks) { bits_ |= marks.bits_; }
  constexpr void remove(Mark mark) { bits_ &= ~bit(mark); }

 private:
  static constexpr std::uint64_t bit(Mark mark) { return std::uint64_t{1} << static_cast<unsigned>(mark); }
  std::uint64_t bits_ = 0;
};

/// `Member` remembers what a name in a library came to.
enum class Slot : std::uint8_t { Attribute, Item, Internal, Member };

/// The internal cells of a container and of a tensor that is changed in place.
constexpr std::string_view kContents = "contents";
constexpr std::string_view kVersion = "version";

/// A variable, an attribute, a constant key, or a container's contents.
struct Cell {
  Value* owner = nullptr;
  std::string_view key;
  Slot slot = Slot::Attribute;
  /// How many cells its owner had before it, up to 255.
  std::uint8_t rank = 0;
  /// Of its key and slot.
  std::uint32_t hash = 0;
  /// Null while unset.
  Value* value = nullptr;
  Cell* next = nullptr;
  std::uint32_t stamp = 0;
};

struct Holder {
  const Value* value;
  const Holder* next;
};

using Values = ShortList<Value*>;

/// Values never change what they were made from, and inputs come first, so they form one acyclic graph.
struct Value {
  std::uint32_t id = 0;
  Kind kind = Kind::Unknown;
  Op op = Op::Other;
  Link link = Link::Cut;
  Device device = Device::Unknown;
  /// Unknown stands for "as its inputs".
  Size size = Size::Unknown;
  /// Some alternative of a Choice is neither data nor plain.
  bool has_objects = false;
  Marks marks;
  Place place;
  std::span<Value* const> inputs;
  Value* base = nullptr;
  /// The object that this is another view of, such as a module after `.to(device)`.
  Value* same = nullptr;
  /// The condition under which autograd was on when it was made.
  const Value* autograd = nullptr;
  std::string_view text;
  const Model* model = nullptr;
  /// The definition of a function or class.
  const Node* syntax = nullptr;
  const PythonModule* module = nullptr;
  Cell* cells = nullptr;
  /// The objects that it has been stored in.
  const Holder* holders = nullptr;

  Value& identity() { return same != nullptr ? *same : *this; }
  const Value& identity() const { return same != nullptr ? *same : *this; }
  bool has(Mark mark) const { return marks.has(mark) || (same != nullptr && same->marks.has(mark)); }
  void mark(Mark mark) { identity().marks.add(mark); }

  /// Whether it can be a tensor.
  bool is_data() const { return kind == Kind::Unknown || kind == Kind::Tensor; }
  bool is_none() const { return kind == Kind::Constant && op == Op::Other && text == "None"; }
  bool is_truthy_constant() const;
  std::optional<long> as_integer() const;
};

/// Whether `part` is `whole`, or is held by it at any depth.
bool is_part_of(const Value& part, const Value& whole);
bool are_related(const Value& a, const Value& b);

/// The values that a Choice stands for; any other value stands for itself.
Values alternatives(Value& value);

}  // namespace torchleak
