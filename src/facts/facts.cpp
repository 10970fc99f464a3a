#include "facts/facts.hpp"

namespace torchleak {

std::string Facts::describe(const Value& value, const Place& place) const {
  if (graphs_.is_module(value)) {
    const Answer training = modes.mode_of(value, place).is_training;
    return training == Answer::Unknown ? "module"
           : training == Answer::Yes   ? "module, train mode"
                                       : "module, eval mode";
  }
  if (value.has(Mark::Optimizer)) return "optimizer";
  if (value.kind == Kind::Plain || value.kind == Kind::Constant) return "no tensor";
  if (!value.is_data() && value.kind != Kind::Choice)
    return value.has(Mark::List) || value.has(Mark::Dict) ? "container" : "object";
  const GraphState& state = of(value);
  if (state.graph == Graph::Unknown && value.kind != Kind::Tensor) return "unknown";

  std::string text = state.size == Size::Scalar ? "scalar tensor" : "tensor";
  if (value.device == Device::Gpu) text += " on the GPU";
  if (state.graph != Graph::Attached) {
    return text + (state.graph == Graph::None   ? ", no graph"
                   : state.graph == Graph::Leaf ? ", leaf"
                                                : ", graph unknown");
  }
  const Backward* freed_by = of(*state.origin).freed_by;
  return text + (freed_by != nullptr && freed_by->place.time < place.time ? ", graph spent" : ", graph live");
}

}  // namespace torchleak
