#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "holders/python_walk.h"
#include "python/frames.h"

namespace heapspy {
namespace {

// These lead to all that threads and tasks work on, which their frames have better names for.
bool is_scheduler(std::string_view module) {
  const std::string_view package = take_until(module, '.');
  return package == "threading" || package == "asyncio" || package == "_asyncio" ||
         package == "concurrent";
}

}  // namespace

// sys.modules. No symbol leads there, but sys is among the modules in the heap.
std::vector<Address> PythonWalk::find_module_tables() {
  std::vector<Address> tables;
  objects_.for_each(index_, python::Shape::module, [&](Address module) {
    tick();
    const Address dict = pointer(module + python::field::module_dict);
    if (strings_.text(memory_, dicts_.find(memory_, dict, "__name__")) == "sys")
      tables.push_back(dicts_.find(memory_, dict, "modules"));
  });
  return tables;
}

// A module joins the table's end once it has been run. So of two that have a name for one object,
// the first has made it, and the other has imported it.
void PythonWalk::add_modules() {
  std::vector<python::NamedValue> loaded;
  for (const Address table : find_module_tables())
    std::ranges::move(dicts_.names(memory_, table), std::back_inserter(loaded));
  std::ranges::stable_partition(loaded, [](const auto& each) { return each.name != "__main__"; });

  struct Named {
    Group group;
    Cell cell;
    Route route;
  };
  std::vector<Named> roots;
  std::vector<Named> classes;
  absl::flat_hash_set<Cell> seen;
  for (const auto& [key, module] : loaded) {
    const auto cell = object_at(module);
    if (!cell || objects_.class_of(objects_[*cell]).shape != python::Shape::module ||
        !seen.insert(*cell).second)
      continue;
    // The key may be an alias, as multiprocessing's for __main__ is.
    const Address dict = pointer(module + python::field::module_dict);
    const std::string name =
        strings_.text(memory_, dicts_.find(memory_, dict, "__name__")).value_or(key);
    const Group group = is_scheduler(name) ? schedulers : modules;
    const std::string_view shown =
        objects_.vocabulary().has_each_part(name) ? std::string_view(name) : python::hidden_module;
    roots.push_back({group, *cell, step(RouteStep::Kind::variable, shown, RootKind::global)});
    for (const python::NamedValue& global : dicts_.names(memory_, dict)) {
      const auto place = object_at(global.value);
      const python::Class* const type = place && objects_.class_of(objects_[*place]).is_metaclass
                                            ? objects_.class_at(index_, global.value)
                                            : nullptr;
      if (type == nullptr || !seen.insert(*place).second) continue;
      plan_of(*type).is_root = true;
      classes.push_back(
          {group, *place, step(RouteStep::Kind::variable, type->own_name, RootKind::global)});
    }
    tick();
  }
  // A node's newest edge is followed first.
  roots.insert(roots.end(), classes.begin(), classes.end());
  for (auto root = roots.rbegin(); root != roots.rend(); ++root)
    graph_.add_edge(groups_.at(root->group), root->cell, root->route, Hold::sole);
}

const PythonWalk::Function& PythonWalk::function_of(Address code) {
  const auto [place, is_new] = functions_.try_emplace(code.value());
  Function& function = place->second;
  if (const auto head = is_new ? codes_.head(memory_, code) : std::nullopt) {
    function.name = strings_.text(memory_, head->name).value_or("?");
    function.variables = codes_.variable_names(memory_, code);
  }
  return function;
}

void PythonWalk::add_variables(Address code, Address slots) {
  const Function& function = function_of(code);
  for_each_slot(slots, function.variables.size(), word_size, [&](Address place, Address slot) {
    const std::string& name = function.variables[(place - slots) / word_size];
    refer(groups_[frames], python::object_in_slot(slot),
          step(RouteStep::Kind::variable, function.name + ": " + name, RootKind::stack));
  });
}

// The newest edge wins: an outer frame's, and the first thread's.
void PythonWalk::add_threads() {
  constexpr std::size_t most_frames = 10'000;
  for (const python::Thread& thread : python::list_threads(interpreter_, image_)) {
    memory_.forget();
    const python::FrameChain chain =
        python::read_frames(interpreter_.minor, image_, thread.state, most_frames);
    for (const python::Frame& frame : chain.frames) add_variables(frame.code, frame.variables);
  }
}

// A coroutine's variables are named as a thread's are. But where a function has many that wait, it
// is what keeps them all that matters.
void PythonWalk::visit_saved_frame(const Object& object) {
  constexpr std::size_t few = 16;
  const AddressRange range{object.address, object.address + object.room};
  const auto frame = object.plan.type->shape == python::Shape::generator
                         ? python::frame_in_generator(memory_, layout_, range)
                         : python::frame_in_frame_object(memory_, layout_, range);
  if (!frame) return;
  if (!frame->will_resume || (graph_.is_cell(object.node) && is_lost(index_.state(object.node))))
    return add_slots(object.node, *frame);
  Waiting& waiting = waiting_[frame->code.value()];
  waiting.frames.emplace_back(object.node, *frame);
  if (++waiting.count <= few) return;
  for (const auto& [node, each] : waiting.frames) add_slots(node, each);
  waiting.frames.clear();
}

void PythonWalk::add_slots(Node node, const python::SavedFrame& frame, bool with_variables) {
  const std::vector<std::string>& names = function_of(frame.code).variables;
  for_each_slot(frame.slots, frame.slot_count, word_size, [&](Address place, Address slot) {
    const std::uint64_t index = (place - frame.slots) / word_size;
    if (index >= names.size()) {
      refer(node, python::object_in_slot(slot), Route::none);
    } else if (with_variables) {
      refer(node, python::object_in_slot(slot), attribute("<locals>." + names[index]));
    }
  });
}

void PythonWalk::add_waiting_frames() {
  for (const auto& [code, waiting] : std::exchange(waiting_, {})) {
    for (const auto& [node, frame] : waiting.frames) {
      add_variables(frame.code, frame.slots);
      add_slots(node, frame, false);
    }
  }
}

}  // namespace heapspy
