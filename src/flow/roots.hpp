#pragma once

#include "flow/interpret.hpp"
#include "flow/torch.hpp"

namespace torchleak {

/// Chooses what to run in a file, and stands in for the callers and frameworks that we do not see.
class Roots final : Torch {
 public:
  Roots(const Index& index, const Extent& extent, Trace& trace) : Torch(index, trace), extent_(extent) {}

  void run(const File& file);

 private:
  // drivers.cpp: the loops that frameworks own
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
  bool is_stateless_layer(const Value& type, const Values& methods);
  void run_class(const Entry& top_level, Value* type);

  Extent extent_;
  std::unordered_set<const Node*> classes_run_;
};

}  // namespace torchleak
