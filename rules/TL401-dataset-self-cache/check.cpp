#include <algorithm>

#include "engine/editor.hpp"
#include "engine/explain.hpp"

namespace torchleak::rules {
namespace {

constexpr const char* kCacheCost = "host memory grows to the size of the data set, in each worker separately";
constexpr const char* kCacheHelp =
    "load the sample on each access, bound the cache, or fill it once in `__init__`";

/// Something read or computed for this sample, and not its index, a count or a flag.
bool is_sample(const Value& value, const Loop& loop) {
  if (value.place.time < loop.place.time || value.kind == Kind::Constant) return false;
  if (value.kind != Kind::Plain)
    return value.kind == Kind::Tensor || value.kind == Kind::Choice || value.op == Op::Call ||
           value.op == Op::Move || value.op == Op::Item || value.op == Op::Element;
  bool is_loaded = false;
  walk_inputs(value, [&](const Value& step) {
    is_loaded = is_loaded || (step.model != nullptr && step.model->size == SizeRule::Large) ||
                (&step != &value && step.op == Op::Call);
    return !is_loaded && step.kind == Kind::Plain && step.op != Op::Length && step.op != Op::Compare &&
           step.op != Op::String && step.model == nullptr;
  });
  return is_loaded;
}

bool holds_sample(const Values& data, const Loop& loop) {
  return std::ranges::any_of(data, [&](const Value* value) { return is_sample(*value, loop); });
}

void check_containers(const Facts& facts, Reporter& out) {
  for (const Retention& kept : facts.retentions.all()) {
    const Write& write = *kept.write;
    if (kept.shape != Retention::Shape::Collection || !write.place.roles.item_access || !kept.loop->is_driver)
      continue;
    if (write.cell->key == kVersion || write.cell->owner->kind == Kind::Plain) continue;
    if (out.excuses(write.place, holds_sample(kept.added, *kept.loop)
                                     ? facts.resets.may_be_emptied(kept)
                                     : "what is stored is not known to be a sample"))
      continue;
    if (std::ranges::all_of(kept.added,
                            [&](const Value* value) { return facts.forwards.is_called(*value); }) &&
        out.excuses(write.place, "what is stored is called, so it is a transform and no sample"))
      continue;
    const bool appends = write.how != Write::How::Keyed;
    Finding& finding =
        out.report(write.place, statement_at(write.place), appends ? Severity::Error : Severity::Warning,
                   in_ticks(subject_at(write.place)) +
                       (appends ? " gains a sample on every access" : " keeps every sample that is read"));
    note_loop(finding, *kept.loop, write.place);
    finding
        .costs(appends ? "host memory grows for as long as the data set is read, epoch after epoch"
                       : kCacheCost)
        .instead(kCacheHelp);
  }
}

std::optional<Fix> copy_record(const Facts& facts, const Write& write) {
  if ((*write.place.statement)[1].kind != Syntax::Subscript) return std::nullopt;
  const Node& alias = (*write.place.statement)[1][0];
  for (const Event& lookup : facts.events(Effect::Lookup)) {
    const Node& statement = *lookup.place.statement;
    if (lookup.place.context != write.place.context || statement.kind != Syntax::Assign ||
        statement.children[0] != lookup.place.node || alias.kind != Syntax::Name ||
        statement[1].text != alias.text)
      continue;
    // Under any other key the record may be a list.
    if ((*write.place.statement)[1][1].kind != Syntax::String) break;
    Editor editor(write.place.file());
    return editor.replace(statement[0].span, "dict(" + editor.text(statement[0]) + ")")
        .fix(Safety::Unsafe, "copy the record first");
  }
  return std::nullopt;
}

std::optional<Fix> bound_cache(const Place& decorator) {
  const Node& call = *decorator.node;
  if (call.kind == Syntax::Attribute && call.text == "cache")
    return Editor(decorator.file())
        .replace({call[0].span.end, call.span.end}, ".lru_cache(maxsize=128)")
        .fix(Safety::Unsafe, "keep 128 entries at most");
  if (call.kind != Syntax::Call || call.children.size() < 2) return std::nullopt;
  const Node& size = call[1].kind == Syntax::Keyword ? call[1][0] : call[1];
  if (size.kind != Syntax::None) return std::nullopt;
  return Editor(decorator.file()).replace(size.span, "128").fix(Safety::Unsafe, "keep 128 entries at most");
}

/// `record = self.records[i]` is no copy, so `record["image"] = ...` stores on the data set.
void check_aliases(const Facts& facts, Reporter& out) {
  for (const Write& write : facts.writes()) {
    const Loop* loop = write.place.roles.item_access ? driver_around(write.place) : nullptr;
    if (loop == nullptr || write.cell->slot != Slot::Item || !holds_sample(write.data, *loop)) continue;
    if (!facts.datasets.is_stored_record(*write.cell->owner, *loop) ||
        write.place.statement->kind != Syntax::Assign)
      continue;
    out.report(
           write.place, statement_at(write.place), Severity::Warning,
           "this writes into a record that the data set keeps, so every sample that is read stays in memory")
        .costs(kCacheCost)
        .instead("copy the record first, as in `record = dict(self.records[index])`")
        .offers(copy_record(facts, write));
  }
}

void check_decorators(const Facts& facts, Reporter& out) {
  for (const Event& cached : facts.events(Effect::Memoize)) {
    const Loop* loop = cached.place.roles.item_access ? driver_around(cached.place) : nullptr;
    if (loop == nullptr || cached.detail == nullptr || !facts.loops.varies_with(*cached.detail, *loop))
      continue;
    out.report(cached.place, expression_at(cached.result->place), Severity::Warning,
               "this cache has no limit, so it keeps every sample that is read")
        .costs(kCacheCost)
        .instead("give it a small `maxsize`, or remove it")
        .offers(bound_cache(cached.result->place));
  }
}

void find_dataset_self_cache(const Facts& facts, Reporter& out) {
  check_containers(facts, out);
  check_aliases(facts, out);
  check_decorators(facts, out);
}

}  // namespace

extern const Check dataset_self_cache{.summary = "A Dataset keeps the samples that it loads",
                                      .severity = Severity::Error,
                                      .run = find_dataset_self_cache};

}  // namespace torchleak::rules
