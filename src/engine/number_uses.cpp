#include "engine/number_uses.hpp"

#include <set>

#include "source/text.hpp"
#include "syntax/walk.hpp"

namespace torchleak {
namespace {

class NumberUses {
 public:
  NumberUses(const Tree& tree, const Node& scope) : tree_(tree), scope_(scope) {}

  bool accepts(const Node& target) { return target.kind == Syntax::Name && accepts(target.text); }

  bool accepts(std::string_view variable) {
    if (!seen_.insert(variable).second) return true;
    bool is_made_here = false;
    bool is_accepted = true;
    walk(tree_, scope_, [&](const NodePath& path) {
      const Node& node = *path.back();
      // A parameter belongs to the caller, and code that does not parse may do anything.
      if ((node.kind == Syntax::Parameter && node.text == variable) || node.kind == Syntax::Broken)
        is_accepted = false;
      if (node.kind == Syntax::Name && node.text == variable) {
        const Node& parent = *path[path.size() - 2];
        const bool is_target = parent.kind == Syntax::Assign && parent.children[0] != &node;
        is_made_here = is_made_here || (is_target && !is_reference_to_other(parent[0]));
        is_accepted = is_accepted && (is_target || accepts_at(path, path.size() - 1));
      }
      return is_accepted;
    });
    return is_accepted && is_made_here;
  }

 private:
  /// `history = self.history` is another name for a list that others read.
  static bool is_reference_to_other(const Node& value) {
    return value.kind == Syntax::Name || value.kind == Syntax::Attribute || value.kind == Syntax::Subscript ||
           value.kind == Syntax::Call;
  }

  bool accepts_at(const NodePath& path, std::size_t at) {
    const Node& node = *path[at];
    const Node& parent = *path[at - 1];
    const bool is_first = !parent.children.empty() && parent.children[0] == &node;
    switch (parent.kind) {
      case Syntax::Format:
      case Syntax::Expression: return true;
      case Syntax::Binary:
        if (parent.text == "%") return parent[0].kind == Syntax::String;
        return is_one_of(parent.text, {"+", "-", "*", "/"}) && accepts_at(path, at - 1);
      case Syntax::Subscript: return is_first && parent[1].kind != Syntax::Tuple && accepts_at(path, at - 1);
      case Syntax::Tuple:
      case Syntax::Keyword: return accepts_at(path, at - 1);
      case Syntax::AugAssign: return is_first || accepts(parent[0]);
      case Syntax::Assign: return is_first && parent.children.size() == 2 && accepts(parent[1]);
      case Syntax::Attribute: return is_one_of(parent.text, {"append", "extend", "clear"});
      case Syntax::Call: return !is_first && accepts_as_argument(path, at - 1);
      default: return false;
    }
  }

  bool accepts_as_argument(const NodePath& path, std::size_t call) {
    const Node& callee = (*path[call])[0];
    if (callee.kind == Syntax::Name) {
      if (is_one_of(callee.text, {"print", "str", "len"})) return true;
      return is_one_of(callee.text, {"float", "sum", "round"}) && accepts_at(path, call);
    }
    if (callee.kind != Syntax::Attribute) return false;
    if (callee.text == "append") return accepts(callee[0]);
    if (callee.text == "mean") return is_one_of(callee[0].text, {"np", "numpy"}) && accepts_at(path, call);
    return (callee.text == "format" && callee[0].kind == Syntax::String) ||
           is_one_of(callee.text, {"plot", "add_scalar", "set_postfix"});
  }

  const Tree& tree_;
  const Node& scope_;
  std::set<std::string_view> seen_;
};

}  // namespace

bool accepts_numbers(const Facts& facts, std::string_view variable, const Place& place) {
  const Tree& tree = place.file().tree();
  const Function* function = place.context->function;
  // A package's top-level names are there to be imported.
  if (function == nullptr && place.file().is_in_package()) return false;
  const Node& scope = function != nullptr ? *function : tree.root();
  return facts.about_variable(scope, variable, [&] { return NumberUses(tree, scope).accepts(variable); });
}

}  // namespace torchleak
