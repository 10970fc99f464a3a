#include <algorithm>

#include "flow/torch.hpp"

namespace torchleak {

Value* Torch::backward(const Model& model, Value* receiver, const Arguments& arguments) {
  // `loss.backward(weights)` and `engine.backward(loss)` look alike; a loss is something computed.
  const Value& owner = receiver != nullptr ? receiver->identity() : *none_;
  const bool is_runner = receiver != nullptr && !arguments.positional.empty() &&
                         (model.on_argument || arguments.positional[0]->link != Link::Cut ||
                          arguments.positional[0]->kind == Kind::Unknown) &&
                         owner.kind != Kind::Tensor && owner.kind != Kind::Plain &&
                         (model.on_argument || !owner.has(Mark::UsedAsTensor)) &&
                         (owner.kind == Kind::Object || owner.has(Mark::Module) ||
                          (owner.place.context->loop == nullptr && loop_ != nullptr) ||
                          owner.op == Op::Attribute || owner.op == Op::Parameter);
  Value* loss = receiver == nullptr || is_runner || model.on_argument ? arguments.first() : receiver;
  if (loss == nullptr) return unknown();
  Values roots = data_in(receiver == nullptr && !model.subject_only ? arguments.positional : Values{loss});
  for (Value* root : roots) root->marks.add(Mark::UsedAsTensor);
  budget_.note_backward();
  const bool is_direct = loss == receiver;
  Value* create_graph = is_direct ? arguments.get(2, "create_graph") : arguments.keyword("create_graph");
  trace_.backwards.push_back(
      {.place = here(),
       .loss = loss,
       .roots = roots,
       .runner = is_direct ? nullptr : receiver,
       .fills_gradients = model.effect == Effect::Backward,
       .retain_graph = is_direct ? arguments.get(1, "retain_graph") : arguments.keyword("retain_graph"),
       .create_graph = create_graph});
  run_backward_hooks();
  if (model.effect == Effect::Backward) return plain();
  const std::optional<bool> keeps_graph = create_graph != nullptr ? truth(*create_graph, guard_) : false;
  Value* gradient = derive(Op::Other,
                           keeps_graph == true ? Link::Kept
                           : keeps_graph       ? Link::Cut
                                               : Link::Maybe,
                           roots);
  gradient->size = Size::Small;
  Value* gradients = make_list({gradient}, false);
  gradients->mark(Mark::Tuple);
  return gradients;
}

/// `torch.func.grad(f)` and its kin run a function, and a backward through its result.
Value* Torch::differentiate(Value* function) {
  const Override on(scoped_grad_, true_);
  Value* result = call(function, {.spread = {unknown()}});
  flow_ = Flow::Running;
  backward(*models_.find("torch.autograd.grad"), nullptr, {{result}});
  return unknown();
}

Value* Torch::step(Value* receiver, Value* subject, const Arguments& arguments) {
  Value* argument = arguments.first();
  const bool is_known = subject->has(Mark::Optimizer) || subject != receiver;
  if (argument != nullptr && (argument->kind == Kind::Function || argument->kind == Kind::Method)) {
    Value* loss = call(argument, {});
    record(Effect::Step, subject, argument);
    return loss;
  }
  if (argument != nullptr && !is_known) {
    // `scaler.step(optimizer)`, unlike `scheduler.step(metric)` and `env.step(action)`.
    if (!argument->has(Mark::Optimizer) && !subject->has(Mark::Scaler)) return nullptr;
    subject = argument;
    subject->mark(Mark::Optimizer);
  }
  // No optimizer of torch's takes a loss, so this one runs the backward too.
  if (argument != nullptr && subject == receiver && argument->kind == Kind::Tensor)
    escape({argument}, Escape::Through::Result);
  if (subject != receiver && subject->kind == Kind::Unknown) subject->mark(Mark::Optimizer);
  if (subject->has(Mark::Engine)) {
    record(Effect::Clear, subject);
  } else {
    record(Effect::Step, subject);
  }
  return plain();
}

Value* Torch::make_loader(const Model& model, const Arguments& arguments) {
  constexpr std::size_t kWorkersPosition = 5;
  Value* dataset = arguments.get(0, "dataset");
  Value* collate = arguments.keyword("collate_fn");
  Value* workers = arguments.get(kWorkersPosition, "num_workers");
  if (workers == nullptr) workers = arguments.spread.empty() ? constant("0", Op::Number) : unknown();
  Value* loader = library_object(model, {});
  record(Effect::Loader, dataset, workers, loader);
  if (dataset == nullptr) return loader;
  heap_.cell(*loader, "dataset", Slot::Attribute).value = dataset;
  if (collate == nullptr && dataset->kind == Kind::Object && dataset->base == nullptr)
    loader->device = dataset->device;
  if (roles_.item_access || roles_.collation || single_pass_) return loader;

  // Workers change their own copy of the data set, so what they do is taken back.
  const std::size_t checkpoint = heap_.checkpoint();
  const std::size_t transfers = trace_.events(Effect::Transfer).size();
  for_each_option(dataset, [&](Value* option) {
    const Value* sample = drive_dataset(option, collate, loader);
    if (sample != nullptr && option == dataset && collate == nullptr && sample->device == Device::Host &&
        transfers == trace_.events(Effect::Transfer).size()) {
      loader->device = Device::Host;
    }
    return none_;
  });
  heap_.undo(checkpoint);
  return loader;
}

/// Frameworks give back what they were handed, wrapped and placed on their device.
Value* Torch::prepare(const Model& model, const Arguments& arguments) {
  const bool makes_engine = model.marks.has(Mark::Engine);
  Values prepared = arguments.positional;
  if (makes_engine) {
    Value* engine = arguments.get(1, "model");
    if (engine == nullptr) return unknown();
    engine->mark(Mark::Module);
    engine->mark(Mark::Engine);
    Value* optimizer = unknown();
    optimizer->mark(Mark::Engine);
    prepared = {engine, optimizer, unknown(), unknown()};
  }
  for (Value* part : prepared) {
    part->mark(Mark::Scatters);
    if (part->has(Mark::Loader)) part->device = Device::Chosen;
    if (part->has(Mark::Module) && part->kind == Kind::Object)
      move(model, part, {.keywords = {{"device", constant("0", Op::Number)}}});
  }
  if (!arguments.spread.empty()) return unknown();
  return prepared.size() == 1 ? prepared[0] : make_tuple(prepared);
}

/// Returns the first tensor of a sample, if the project's own code makes it.
Value* Torch::drive_dataset(Value* dataset, Value* collate, Value* loader) {
  Value* by_index = method_of(dataset, "__getitem__");
  if (by_index == nullptr && dataset->has(Mark::Dataset))
    by_index = method_of(dataset, "get");  // PyTorch Geometric
  Value* stream = by_index == nullptr ? method_of(dataset, "__iter__") : nullptr;
  if (by_index == nullptr && stream == nullptr && collate == nullptr) return nullptr;
  const Override no_forward(forward_, nullptr);
  const Override all_passes(single_pass_, false);
  Values sample;
  repeat(loader, true, [&](Loop& loop) {
    Value* index = plain({}, Op::Element);
    loop.elements.push_back(index);
    Value* made = unknown(Op::Element);
    {
      const Override fetching(roles_, Roles{.item_access = true});
      if (by_index != nullptr) made = call(by_index, {{index}});
      if (stream != nullptr) made = element_of(dataset);
      flow_ = Flow::Running;
    }
    sample = data_in({made});
    const Override collating(roles_, Roles{.collation = true});
    if (collate != nullptr) call(collate, {{make_list({made}, false)}});
    flow_ = Flow::Running;
  });
  return sample.empty() ? nullptr : sample[0];
}

}  // namespace torchleak
