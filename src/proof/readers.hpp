#pragma once

#include <absl/functional/function_ref.h>

#include <deque>
#include <set>

#include "index/program.hpp"
#include "proof/held.hpp"

namespace torchleak {

/// What becomes of a tensor, and of all that is computed from it with its graph. Each field is the first
/// place of its kind, if there is one.
struct Fate {
  /// A backward may go through it.
  Code differentiated;
  /// The same, by a way on which nothing was guessed.
  Code surely_differentiated;
  /// Its identity or its autograd state is asked for.
  Code inspected;
  /// Its shape or its attributes are changed in place.
  Code altered;
  /// It goes where it cannot be followed.
  Code unread;
  /// The same, by a way that rests on a name alone.
  Code unread_by_name;
  /// The tensor itself is put in a container, a field or a global.
  bool is_kept_as_it_is = false;
};

/// The project's functions that a call was seen to run.
using SeenCallees = absl::FunctionRef<Codes(Code call)>;

/// Follows a tensor to every place that may read it, on any path and in any file.
class Readers {
 public:
  /// For what an expression gives at this one place.
  static Fate of_value(Program& program, SeenCallees seen, Code expression);
  /// For what a name holds, under every other read of it. Results computed from it are left out.
  static Fate of_original(Program& program, SeenCallees seen, Code name);

 private:
  enum class Step : std::uint8_t { Flow, Bind, Fill };

  struct Task {
    Step step;
    Code code;
    Held held;

    auto operator<=>(const Task&) const = default;
  };

  Readers(Program& program, SeenCallees seen) : program_(program), seen_(seen) {}

  // readers.cpp
  Fate finish();
  void add(Step step, Code code, Held held);
  /// The expression's value holds it.
  void flow(Code expression, const Held& held) { add(Step::Flow, expression, held); }
  /// The target or parameter is given a value that holds it.
  void bind(Code target, const Held& held) { add(Step::Bind, target, held); }
  /// The object that the expression gives has come to hold it, under all of its names.
  void fill(Code container, const Held& held) { add(Step::Fill, container, held); }
  void lose(Code where, const Held& held);
  static void note(Code& first, Code where);
  void follow(Code expression, const Held& held);
  void through_operator(Code operand, const Held& held);
  void through_comparison(Code operand, const Held& held);
  void through_subscript(Code part, const Held& held);
  void through_update(Code part, const Held& held);
  void out_of(Code function, Held held);

  // readers_holders.cpp
  void assign(Code target, const Held& held);
  void assign_variable(Code definition, const Held& held);
  void assign_field(Code attribute, Held held, bool is_filled);
  void reflect_on_field(std::string_view name, Code type, const Held& held);
  void check_scope(Code definition, const Held& held);
  void trace_container(Code container, const Held& held);
  void trace_call(Code call, const Held& held);
  void trace_definition(Code definition, const Held& held);

  // readers_calls.cpp
  void into_call(Code argument, const Held& held);
  void into_function(Code argument, Code function, const Held& held);
  void into_unknown(Code argument, const Held& held);
  void into_library(Code argument, const Meaning& callee, const Held& held);
  bool into_builtin(Code argument, std::string_view name, const Held& held);
  bool into_container(Code argument, const Held& held);
  void through_model(Code result, const Model& model, const Held& held);
  void through_attribute(Code attribute, const Held& held);
  bool through_container_method(Code call, const Held& held);

  Program& program_;
  SeenCallees seen_;
  bool follows_results_ = true;
  std::set<Task> known_;
  std::deque<const Task*> waiting_;
  Fate fate_;
};

}  // namespace torchleak
