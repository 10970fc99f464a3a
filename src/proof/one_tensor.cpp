#include "proof/one_tensor.hpp"

#include <set>

#include "index/order.hpp"
#include "proof/witness.hpp"
#include "source/text.hpp"

namespace torchleak {
namespace {

constexpr std::size_t kMostQuestions = 2'000;
constexpr std::size_t kDeepestQuestion = 100;

class TensorProof {
 public:
  explicit TensorProof(Program& program) : program_(program) {}

  bool of(Code expression) {
    if (!expression || ++questions_ > kMostQuestions || open_.size() > kDeepestQuestion) return false;
    // A value that comes round a loop is a tensor if all that enters the loop is.
    if (!open_.insert(expression).second) return true;
    const bool holds = work_out(expression);
    open_.erase(expression);
    return holds;
  }

 private:
  bool of_all(const Codes& expressions) {
    return !expressions.empty() && std::ranges::all_of(expressions, [&](Code each) { return of(each); });
  }

  bool work_out(Code expression) {
    switch (expression->kind) {
      case Syntax::Name: {
        if (has_own_backward(program_, expression)) return true;
        const Codes& definitions = program_.definitions(expression);
        return !definitions.empty() &&
               std::ranges::all_of(definitions, [&](Code definition) { return of_definition(definition); });
      }
      case Syntax::Unary: return of(expression[0]);
      case Syntax::Binary: return of(expression[0]) || (expression->text != "%" && of(expression[1]));
      case Syntax::Conditional: return of(expression[1]) && of(expression[2]);
      case Syntax::Subscript: return of(expression[0]);
      case Syntax::Attribute: return of_method(expression);
      case Syntax::Call: return of_call(expression);
      default: return false;
    }
  }

  bool of_definition(Code definition) {
    const Code above = definition.parent();
    if (definition.is(Syntax::Parameter)) return of_all(program_.arguments_for(definition).value_or(Codes()));
    if (above.is(Syntax::Assign)) return of(above[0]);
    if (above.is(Syntax::AugAssign)) return of(definition) || of(above[1]);
    return above.is(Syntax::Tuple) && above.parent().is(Syntax::Assign) &&
           !key_in_tuple(definition).empty() && of_item(above.parent()[0], definition.index(), 0);
  }

  bool of_item(Code tuple, std::size_t index, int depth) {
    constexpr int kDeepestResult = 3;
    if (tuple.is(Syntax::Tuple))
      return index < tuple->children.size() && !key_in_tuple(tuple[index]).empty() && of(tuple[index]);
    if (!tuple.is(Syntax::Call) || depth == kDeepestResult) return false;
    return std::ranges::all_of(Meanings(program_.meanings(tuple[0])), [&](const Meaning& callee) {
      const Codes results = results_of(callee);
      return !results.empty() &&
             std::ranges::all_of(results, [&](Code result) { return of_item(result, index, depth + 1); });
    });
  }

  /// What a function of the project returns. None when it may end without a `return`, or is not read.
  Codes results_of(const Meaning& callee) {
    const Codes bodies = callee.kind != Meaning::Kind::Class ? program_.bodies(callee) : Codes();
    if (bodies.size() != 1 || !program_.runs_as_written(bodies[0])) return {};
    const Code function = bodies[0];
    const Code body = function.at(&function.file->tree().body(as_function(*function.node)));
    if (as_function(*function.node).is_generator || !always_does(body, [](Code) { return false; })) return {};
    Codes results;
    for (const Node* result : function.file->names().results(*function.node))
      results.push_back(function.at(result)[0]);
    return results;
  }

  static bool gives_one(const Model* model) {
    return model != nullptr && model->returns == Returns::Tensor && !model->gives_several;
  }

  bool of_method(Code attribute) {
    const Model* model = program_.models().find_member("torch.Tensor", attribute->text);
    return gives_one(model) && model->is_property != attribute.is_callee() && !model->inspects &&
           of(attribute[0]);
  }

  bool of_call(Code call) {
    return std::ranges::all_of(Meanings(program_.meanings(call[0])), [&](const Meaning& callee) {
      if (callee.kind == Meaning::Kind::Unknown) return call[0].is(Syntax::Attribute) && of_method(call[0]);
      if (callee.kind == Meaning::Kind::Library)
        return gives_one(callee.model) && callee.name.starts_with("torch.");
      if (callee.kind == Meaning::Kind::LibraryResult && !callee.model->marks.has(Mark::Module))
        return call[0].is(Syntax::Attribute) && of_method(call[0]);
      return of_callable(callee);
    });
  }

  bool of_callable(const Meaning& callee) {
    if (callee.kind != Meaning::Kind::LibraryResult) return of_all(results_of(callee));
    const Model& layer = *callee.model;
    if (!layer.marks.has(Mark::Module) || layer.marks.has(Mark::Opaque) || layer.gives_several) return false;
    if (!layer.marks.has(Mark::List)) return true;
    // A Sequential gives what its last layer does.
    const Code last = callee.code[callee.code->children.size() - 1];
    return ++questions_ < kMostQuestions &&
           std::ranges::all_of(Meanings(program_.meanings(last)),
                               [&](const Meaning& inner) { return of_callable(inner); });
  }

  Program& program_;
  std::set<Code> open_;
  std::size_t questions_ = 0;
};

}  // namespace

bool is_one_tensor(Program& program, Code expression) { return TensorProof(program).of(expression); }

}  // namespace torchleak
