#include "holders/typed_walk.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cstring>

#include "base_arch/registers.h"
#include "symbols/demangle.h"
#include "types/relations.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

RangeSet places_of_variables(const ProcessImage& image) {
  std::vector<AddressRange> ranges = image.globals.ranges();
  for (const ProcessImage::Thread& thread : image.threads) {
    const Mapping* const stack = find_mapping(image.map, thread.sp);
    if (stack == nullptr) continue;
    // The kernel may have merged a thread's stack with the next mapping.
    const bool ends_there = stack->range.contains(thread.thread_pointer);
    if (ends_there || stack->path == "[stack]")
      ranges.push_back({stack->range.start, ends_there ? thread.thread_pointer : stack->range.end});
  }
  return RangeSet(std::move(ranges));
}

}  // namespace

TypedWalk::TypedWalk(const ProcessImage& image, const BlockIndex& index, ProgramTypes& types,
                     HeapGraph& graph, const ScanProgress& progress)
    : image_(image),
      index_(index),
      types_(types),
      graph_(graph),
      progress_(progress),
      variables_(places_of_variables(image)),
      queues_{{{window_, index.size() + 1}, {window_, index.size() + 1}}} {}

void TypedWalk::add_variable(const Variable& variable, RootKind kind, std::uint32_t rank,
                             const MemoryReader& memory) {
  constexpr std::uint64_t largest_copied = 16 << 10;
  const Type& type = *variable.type;
  value_ = variable.location;
  if (kind == RootKind::stack && value_.address && type.size <= largest_copied)
    value_.value = memory.read_bytes(value_.address, type.size);
  if (!value_.address) value_.value.resize(std::min(type.size, largest_copied));
  const Node node = graph_.add_root({.kind = RouteStep::Kind::variable,
                                     .text = graph_.name(variable.name),
                                     .type = graph_.name(type.name),
                                     .declared = &type,
                                     .root = kind},
                                    rank);
  graph_[node].is_rooted = true;
  rank_ = rank;
  if (value_.address) variables[value_.address] = {node, &type};
  walk(type, {.address = value_.address, .node = node, .depth = 0, .context = variable.hint});
  value_ = {};
}

void TypedWalk::add_objects_with_vtables() {
  index_.for_each([&](Cell cell, AddressRange contents) {
    if (!is_block(index_.state(cell)) || graph_[cell].claim >= Claim::fitting) return;
    tick();
    const Dynamic dynamic = dynamic_type(pointer(contents.start));
    if (dynamic.kind == BlockKind::none) return;
    graph_[cell].claim = Claim::vtable;
    run({contents.start, types_.store().unknown().id, cell, deep, Task::object});
    drain();
  });
}

void TypedWalk::queue(const Job& job, bool is_urgent) {
  if (continues_chain(job)) {
    chained_type_ = job.type;
    if (put_off_chain(job)) return;
  }
  queues_.at(job.claim >= Claim::vtable ? 0 : 1).push(job, is_urgent);
}

void TypedWalk::run_at_hand() {
  while (queues_[0].has_any_at_hand() || queues_[1].has_any_at_hand())
    run(queues_.at(queues_[0].has_any_at_hand() ? 0 : 1).pop().value());
}

void TypedWalk::drain() {
  while (true) {
    auto job = queues_[0].pop();
    if (!job) job = queues_[1].pop();
    if (!job && !rest_of_arrays_.empty()) {
      job = rest_of_arrays_.back();
      rest_of_arrays_.pop_back();
    }
    if (job) {
      run(*job);
      continue;
    }
    if (!chained_.empty()) {
      run_chains();
      continue;
    }
    if (inner_objects_.empty()) return;
    for (const Job& inner : std::exchange(inner_objects_, {})) run_inner_object(inner);
  }
}

void TypedWalk::run(const Job& job) {
  tick();
  if (graph_.is_cell(job.node) && graph_[job.node].claim > job.claim) return;
  is_inferring_ = graph_[job.node].is_inferred;
  block_ = {};
  if (job.type == chained_type_ && !window_.holds(job.address, word_size)) chains_.note_read();
  running_ = job;
  const absl::Cleanup end = [this] { running_.reset(); };
  switch (job.task) {
    case Task::object:
      return run_object(job);
    case Task::control:
      return run_control(job);
    case Task::elements:
      return walk_elements(types_.store()[job.type],
                           {.address = job.address,
                            .node = job.node,
                            .context = job.context != 0 ? &types_.store()[job.context] : nullptr},
                           job.count);
    case Task::guessed_array:
      return run_guessed_array(job);
    case Task::node:
      return run_node(job);
    case Task::buckets:
      return run_buckets(job);
    case Task::table:
      return run_table(job);
    case Task::leaf:
      return run_leaf(job);
  }
}

void TypedWalk::run_object(const Job& job) {
  const Type* type = &types_.store()[job.type];
  BlockKind kind = BlockKind::none;
  if (type->has_vtable || type->kind == Type::Kind::unknown) {
    const Dynamic dynamic = dynamic_type(pointer(job.address));
    // The pointer dangles, and its block is now something else.
    if (dynamic.kind == BlockKind::none && type->has_vtable && job.claim < Claim::owned) return;
    if (dynamic.type != nullptr) type = dynamic.type;
    kind = dynamic.kind;
  }
  const bool is_cell = graph_.is_cell(job.node);
  block_ = is_cell ? index_.contents(job.node, job.address)
                   : AddressRange{job.address, job.address + type->size};
  const std::uint64_t room = block_.end - job.address;
  const bool has_tail = flexible_member(*type, room) != nullptr;
  if (type->size > room && !has_tail) return;
  if (kind != BlockKind::none && job.claim < Claim::vtable) graph_[job.node].claim = Claim::vtable;
  if (kind == BlockKind::none && type->kind != Type::Kind::unknown &&
      (is_made_for(type->size, block_.size()) || has_tail))
    kind = names_.kind(*type);
  if (kind != BlockKind::none) graph_[job.node].kind = kind;
  if (type->has_pointers) view(job.address, std::min({type->size, room, page_size}));
  const At at{.address = job.address,
              .node = job.node,
              .depth = static_cast<std::uint8_t>(job.count),
              .joint = GraphTypes::Joint::arrow,
              .context = job.context != 0 ? &types_.store()[job.context] : nullptr};
  walk(*type, at);
  walk_tail(*type, at, room);
}

// An object inside a block that has no type of its own, such as a pool's.
void TypedWalk::run_inner_object(const Job& job) {
  const auto block = block_with(job.address);
  if (block && graph_[block->cell].claim > Claim::number && graph_.has_type(block->cell)) return;
  const Type& type = types_.store()[job.type];
  is_inferring_ = job.is_inferred;
  block_ = {job.address - job.detail * word_size, job.address + 1};
  const auto reached =
      reach_unindexed(job.address, type.size, {job.address, job.node, Route{job.count}}, Hold::raw);
  if (reached && reached->is_new)
    queue({job.address, job.type, reached->node, deep, Task::object, 0, Claim::fitting, false,
           job.context});
}

void TypedWalk::retype(const Dispute& dispute) {
  graph_[dispute.cell].first_edge = absent;
  graph_[dispute.cell].claim = Claim::upheld;
  queue({dispute.address, dispute.type->id, dispute.cell, deep, Task::object, 0, Claim::upheld});
}

void TypedWalk::walk_tail(const Type& type, At at, std::uint64_t room) {
  const Field* const field = room > type.size ? flexible_member(type, room) : nullptr;
  if (field == nullptr) return;
  const auto [element, declared] = std::get<form::Array>(*field->type->form);
  if (element->size == 0) return;
  at.route = names_.field_route(type, *field, at.route, at.joint);
  walk_elements(*element, at + field->offset + declared * element->size,
                (room - field->offset) / element->size - declared);
}

// A list whose newest block is its head leads down through memory, so this reads behind too.
ByteView TypedWalk::view(Address address, std::uint64_t size) {
  if (window_.holds(address, size)) return window_.view(address, size);
  if (!is_readable(address)) return {};
  const bool goes_down = fetched_ - address <= behind_ + page_size;
  behind_ = goes_down ? std::min<std::uint64_t>(2 * behind_ + 256, MemoryWindow::capacity / 2) : 0;
  fetched_ = address;
  if (behind_ > 0 && image_.occupied.end_of_run(address - behind_) >= address + size)
    window_.try_view(address - behind_, behind_ + size);
  return window_.try_view(address, size) ? window_.view(address, size) : ByteView();
}

void TypedWalk::tick() {
  constexpr std::uint32_t ticks_between_reports = 1 << 12;
  if (++ticks_ % ticks_between_reports == 0)
    progress_("following types", static_cast<double>(claimed_) / std::max(index_.size(), 1U));
}

bool TypedWalk::is_readable(Address address) const {
  return image_.occupied.contains(address) || (image_.is_running && !image_.has_vanished(address));
}

// 0 if it cannot be read.
std::uint64_t TypedWalk::number(Address address, std::size_t size) {
  std::uint64_t value = 0;
  size = std::min(size, sizeof value);
  if (!value_.value.empty()) {
    const std::uint64_t offset = address - value_.address;
    if (offset < value_.value.size() && size <= value_.value.size() - offset)
      std::memcpy(&value, &value_.value[offset], size);
  } else if (const ByteView bytes = view(address, size); !bytes.empty()) {
    std::memcpy(&value, bytes.data(), size);
  }
  return value;
}

void TypedWalk::walk(const Type& type, At at) {
  // Only a damaged file has a container inside itself.
  if (!type.has_pointers || nesting_ >= deepest_nesting) return;
  ++nesting_;
  std::visit([&](const auto& form) { visit(type, form, at); }, *type.form);
  --nesting_;
}

void TypedWalk::walk_field(const Type& owner, const Field& field, At at) {
  const Address address = at.address + field.offset;
  if (walked_part_.contains(address) && address + field.type->size <= walked_part_.end) return;
  if (field.hint != nullptr) at.context = field.hint;
  at.is_in_generic = owner.is_generic || (field.name.empty() && at.is_in_generic);
  if (!field.shown.empty()) {
    at.route = names_.field_route(owner, field, at.route, at.joint);
    at.joint = GraphTypes::Joint::dot;
    // Near a variable, a structure inside another is a node: its fields may share what they hold.
    const auto* const inner = std::get_if<form::Record>(&*field.type->form);
    if (at.depth < deep && inner != nullptr && inner->fields.size() > 1) at = add_container(at, 0);
  }
  walk(*field.type, at + field.offset);
}

// The outermost of a run of templates has the arguments that matter, until one of those is reached.
const Type* TypedWalk::context_within(const Type& type, At at) {
  const bool is_container = type.is_generic && !type.is_standard;
  if (at.context == nullptr) return is_container ? &type : nullptr;
  if (type.is_generic) {
    const bool is_member = at.joint == GraphTypes::Joint::dot && at.route != Route::none;
    return is_container && is_member && !at.is_in_generic && !at.context->is_hint ? &type
                                                                                  : at.context;
  }
  const auto [known, is_new] = is_argument_.try_emplace({at.context, &type});
  if (is_new) {
    known->second = !links_to_itself(type) &&
                    std::ranges::any_of(records_in_arguments(*at.context),
                                        [&](const Type* each) { return is_same(*each, type); });
  }
  return known->second ? nullptr : at.context;
}

void TypedWalk::gather_numbers(const Type& type, Address address,
                               std::vector<std::uint64_t>& numbers) {
  constexpr std::size_t most = 16;
  if (type.kind == Type::Kind::number && type.size >= sizeof(int) && !type.is_code &&
      numbers.size() < most)
    numbers.push_back(number(address, type.size));
  if (type.size > page_size || nesting_ >= deepest_nesting) return;
  ++nesting_;
  for (const Field& field : type.fields)
    gather_numbers(*field.type, address + field.offset, numbers);
  --nesting_;
}

// A runtime's queues say nothing of a task, so it hangs from its function instead. On a stack, its
// variables are named as any function's are.
TypedWalk::At TypedWalk::enter_task(const Type& coroutine, At at) {
  constexpr std::uint32_t after_globals = 1;
  const std::string function = coroutine.name.substr(0, coroutine.name.find("::{"));
  at.is_in_task = true;
  at.joint = GraphTypes::Joint::colon;
  if (!block_.start) {
    if (graph_.is_cell(at.node)) return at;
    at.node = graph_.add_root(
        {.kind = RouteStep::Kind::variable, .text = graph_.name(function), .root = RootKind::stack},
        rank_);
    graph_[at.node].is_rooted = true;
    at.route = Route::none;
    return at;
  }
  const auto block = block_with(block_.start);
  if (!block) return at;
  const auto [task, is_new] = tasks_.try_emplace(graph_.name("task " + function));
  if (is_new) {
    task->second = graph_.add_root(
        {.kind = RouteStep::Kind::variable, .text = task->first, .type = graph_.name("async fn")},
        after_globals);
    graph_[task->second].is_collection = graph_[task->second].is_rooted = true;
  }
  connect({{}, task->second}, block->cell, Hold::shared);
  if (at.node == block->cell) at.route = Route::none;
  return at;
}

void TypedWalk::walk_elements(const Type& element, At first, std::uint64_t count) {
  if (!element.has_pointers || element.size == 0) return;
  const At at{.address = first.address,
              .node = first.node,
              .route = names_.element_route(element, first.route),
              .is_in_task = first.is_in_task,
              .is_in_generic = first.is_in_generic,
              .context = first.context};
  if (block_.contains(at.address))
    count = std::min(count, (block_.end - at.address) / element.size);
  // Each element may add a job, which takes more memory than all else that a block needs.
  if (const std::uint64_t batch = std::max<std::uint64_t>(index_.size() / 4, 1 << 18);
      count > batch && count <= UINT32_MAX && first.route == Route::none &&
      graph_.is_cell(at.node) && !at.is_in_task && !at.is_in_generic) {
    rest_of_arrays_.push_back({at.address + batch * element.size, element.id, at.node,
                               static_cast<std::uint32_t>(count - batch), Task::elements, 0,
                               Claim::owned, false, at.context != nullptr ? at.context->id : 0});
    count = batch;
  }
  const auto walk_part = [&](AddressRange part) {
    for (std::uint64_t index = (part.start - at.address) / element.size;
         index < count && at.address + index * element.size < part.end; ++index) {
      walk(element, at + index * element.size);
      tick();
    }
  };
  const AddressRange all{at.address, at.address + count * element.size};
  const bool is_new =
      image_.is_running && !graph_.is_cell(at.node) && !variables_.contains(all.start);
  if (all.size() <= 16 * page_size || !value_.value.empty() ||
      (is_new && image_.occupied.bytes_in(all) == 0 && is_readable(all.start + all.size() / 2)))
    return walk_part(all);
  Address done = all.start;
  image_.occupied.for_each_part_of(all, [&](AddressRange part) {
    if (part.end > done) walk_part({std::max(part.start, done), part.end});
    done = all.start + Address(part.end - all.start).align_up(element.size).value();
  });
}

void TypedWalk::visit(const Type& /*type*/, const form::Plain& /*form*/, At /*at*/) {}

void TypedWalk::visit(const Type& type, const form::Record& form, At at) {
  const Type* const outer = std::exchange(at.context, context_within(type, at));
  if (at.context == &type && outer != &type && at.depth < deep) {
    HeapGraph::Counters& counters = graph_.counters.emplace_back(at.node, at.route);
    gather_numbers(type, at.address, counters.values);
  }
  for (const Field& field : form.fields) walk_field(type, field, at);
}

void TypedWalk::visit(const Type& type, const form::Union& /*form*/, At at) {
  constexpr std::uint64_t most_searched = 256;
  const std::uint64_t size =
      block_.contains(at.address) ? std::min(type.size, block_.end - at.address) : type.size;
  for (std::uint32_t offset = 0; offset + word_size <= std::min(size, most_searched);
       offset += word_size) {
    const Address address = pointer(at.address + offset);
    const auto block = block_with(address);
    if (!block) continue;
    const std::uint64_t inside = address - block->contents.start;
    graph_.add_edge(at.node, block->cell, at.route, Hold::guessed,
                    {at.address + offset - block_.start, inside}, is_inferring_);
    leave_open({.from_offset = offset, .choices = &type, .offset = inside}, *block, at);
  }
}

void TypedWalk::visit(const Type& type, const form::Choice& form, At at) {
  const Field* const chosen = form.chosen(number(at.address + form.tag, form.tag_size));
  if (type.is_coroutine && !at.is_in_task && !*type.is_library) at = enter_task(type, at);
  if (chosen != nullptr && chosen->type->has_pointers) walk_field(type, *chosen, at);
}

void TypedWalk::visit(const Type& /*type*/, const form::Array& form, At at) {
  walk_elements(*form.element, at, form.count);
}

TypedWalk::Dynamic TypedWalk::dynamic_type(Address first_word) {
  if (const auto found = dynamic_types_.find(first_word); found != dynamic_types_.end())
    return found->second;
  const BlockType& known = vtables_.of_first_word(first_word);
  if (!known.vtable) return {};
  const Symbol* const symbol = known.mangled.empty() ? types_.symbol_at(known.vtable) : nullptr;
  const std::string name =
      class_name(known.mangled, symbol != nullptr ? variable_name(symbol->name) : "");
  Dynamic dynamic{types_.class_with_vtable(known.vtable, name, image_)};
  if (dynamic.type != nullptr) {
    dynamic.kind = names_.kind(*dynamic.type);
  } else if (!name.empty()) {
    dynamic.kind = graph_.kind({graph_.name(spell_class(name)), true});
  }
  return dynamic_types_[first_word] = dynamic;
}

}  // namespace heapspy
