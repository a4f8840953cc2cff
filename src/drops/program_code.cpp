#include "drops/program_code.h"

#include <algorithm>
#include <array>

#include "base/runtime_kind.h"

namespace heapspy {
namespace {

using Flow = Effect::Flow;

template <typename Visit>
void for_each_effect(ByteView code, AddressRange range, const Visit& visit) {
  code = code.first(std::min<std::size_t>(code.size(), range.size()));
  for (Address address = range.start; address - range.start < code.size();) {
    const auto effect = decode_effect(code.subspan(address - range.start), address);
    if (!effect) return;
    visit(std::exchange(address, effect->next), *effect);
  }
}

bool jumps(const Effect& effect) {
  return effect.flow == Flow::jump || effect.flow == Flow::branch;
}

// What the C and C++ ABIs say never returns. The loader may not have bound these yet.
bool is_final_import(std::string_view name) {
  constexpr std::array names = {
      "abort",         "exit",           "_exit",          "__assert_fail", "__stack_chk_fail",
      "longjmp",       "siglongjmp",     "_longjmp",       "__longjmp_chk", "__cxa_throw",
      "__cxa_rethrow", "_Unwind_Resume", "_ZSt9terminatev"};
  return std::ranges::count(names, name) > 0 ||
         (name.starts_with("_ZSt") && name.find("__throw_") != std::string_view::npos);
}

// The cases of a switch are the code that nothing else leads to, among the first `count` nodes.
void link_switches(FlowGraph& graph, std::span<const FlowGraph::NodeId> switches,
                   FlowGraph::NodeId count) {
  std::vector<FlowGraph::NodeId> cases;
  for (FlowGraph::NodeId id = 0; id < count && !switches.empty(); ++id) {
    const FlowGraph::Node& node = graph[id];
    if (node.previous.empty() && id != graph.entry && !node.effect.is_padding &&
        node.effect.flow != Flow::trap)
      cases.push_back(id);
  }
  for (const FlowGraph::NodeId id : switches) {
    graph.nodes[id].is_tail_call &= cases.empty();
    for (const FlowGraph::NodeId start : cases) {
      graph.nodes[id].next.push_back(start);
      graph.nodes[start].previous = {id};
    }
  }
}

}  // namespace

ByteView ProgramCode::bytes_at(Address address) const {
  const Module* const module = target_.modules.module_at(address);
  return module != nullptr && module->image
             ? module->image->constant_bytes_at(module->file_address(address))
             : ByteView();
}

CodeLocation ProgramCode::locate(Address address) const {
  const Module* const module = target_.modules.module_at(address);
  return module != nullptr ? CodeLocation{module->id, module->file_address(address)}
                           : CodeLocation{ModuleId::none, address.value()};
}

std::vector<CodeLocation> ProgramCode::locate(std::span<const Address> addresses) const {
  std::vector<CodeLocation> locations;
  locations.reserve(addresses.size());
  for (const Address address : addresses) locations.push_back(locate(address));
  return locations;
}

bool ProgramCode::is_programs_own(Address address) const {
  const Module* const module = target_.modules.module_at(address);
  return module != nullptr && !is_system_library(module->path) && !is_stock_python(module->path);
}

const UnwindTables* ProgramCode::tables_at(Address address) {
  const Module* const module = target_.modules.module_at(address);
  if (module == nullptr || !module->image) return nullptr;
  return &tables_.try_emplace(module->id, *module).first->second;
}

bool ProgramCode::starts_function(Address address) {
  const UnwindTables* const tables = tables_at(address);
  const auto layout = tables != nullptr ? tables->layout_at(address) : std::nullopt;
  return !layout || linkage_entry_at(address) || tables->is_entry(address);
}

// An entry of the procedure linkage table is a jump through a pointer, perhaps after an endbr64.
std::optional<Effect> ProgramCode::linkage_entry_at(Address address) const {
  auto effect = decode_effect(bytes_at(address), address);
  if (effect && effect->flow == Flow::onward && effect->written.none() && !effect->stored)
    effect = decode_effect(bytes_at(effect->next), effect->next);
  return effect && effect->flow == Flow::computed_jump && effect->pointer ? effect : std::nullopt;
}

Address ProgramCode::past_linkage_table(Address address) {
  const auto entry = linkage_entry_at(address);
  return entry ? bound_to(entry->pointer) : address;
}

// Until an import's first call, its pointer leads back into the table. A program that leaks all it
// makes may never have called free.
Address ProgramCode::bound_to(Address pointer) {
  const Address function = target_.process.read_pointer(pointer);
  const Module* const module = target_.modules.module_at(function);
  const std::string_view name =
      module != nullptr && module->image && function != function_start(function)
          ? module->image->import_at(module->file_address(pointer))
          : std::string_view();
  if (name.empty()) return function;
  const auto [place, is_new] = exports_.try_emplace(name, function);
  for (const Module* const each :
       is_new ? target_.modules.loaded() : std::vector<const Module*>()) {
    if (!each->image || place->second != function) continue;
    each->image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.is_function && symbol.is_global && symbol.name == name)
        place->second = each->at(symbol.address);
    });
  }
  return place->second;
}

Address ProgramCode::function_start(Address address) {
  const UnwindTables* const tables = tables_at(address);
  return tables != nullptr ? tables->function_at(address).start : Address();
}

Address ProgramCode::destination_of(const Effect& effect) {
  if (effect.pointer) return bound_to(effect.pointer);
  return effect.target ? past_linkage_table(effect.target) : Address();
}

std::uint64_t ProgramCode::frame_size_at(Address address) {
  const UnwindTables* const tables = tables_at(address);
  const auto layout = tables != nullptr ? tables->layout_at(address) : std::nullopt;
  if (!layout || layout->base != Registers::stack_pointer) return 0;
  std::int64_t lowest = 0;
  for (const FrameLayout::Saved& saved : layout->saved) {
    if (saved.where == FrameLayout::Saved::Where::in_frame) lowest = std::min(lowest, saved.offset);
  }
  return std::max<std::int64_t>(layout->frame_end + lowest, 0);
}

ProgramCode::Callee ProgramCode::look_at_callee(const Effect& call) {
  const Address key = call.pointer ? call.pointer : call.target;
  const auto [place, is_new] = callees_.try_emplace(key);
  Callee& callee = place->second;
  const UnwindTables* const tables =
      key ? tables_at(call.target ? call.target : call.next - 1) : nullptr;
  if (!is_new || tables == nullptr) return callee;
  if (const auto entry = call.pointer ? call : linkage_entry_at(call.target)) {
    const Module& module = tables->module();
    callee.may_return =
        !is_final_import(module.image->import_at(module.file_address(entry->pointer)));
    return callee;
  }
  constexpr std::uint64_t longest = 1024;
  const AddressRange code = tables->function_at(call.target);
  if (code.start != call.target || code.size() > longest) return callee;
  callee = {false, FlowGraph::Node::Leaf{}};
  for_each_effect(bytes_at(code.start), code, [&](Address /*address*/, const Effect& effect) {
    const bool jumps_out =
        effect.flow == Flow::computed_jump || (jumps(effect) && !code.contains(effect.target));
    callee.may_return |= effect.flow == Flow::leave || jumps_out;
    if (jumps_out || effect.flow == Flow::call) callee.leaf.reset();
    if (!callee.leaf) return;
    callee.leaf->written |= effect.written;
    callee.leaf->read |= effect.read | effect.addressing;
  });
  return callee;
}

const FlowGraph* ProgramCode::graph_at(Address address) {
  const UnwindTables* const tables = tables_at(address);
  const AddressRange part = tables != nullptr ? tables->function_at(address) : AddressRange{};
  if (part.size() == 0) return nullptr;
  if (!parts_.contains(part.start)) {
    std::unique_ptr<FlowGraph> graph = build_graph(*tables, address);
    parts_[part.start] = graph.get();
    graphs_[part.start] = std::move(graph);
  }
  return parts_[part.start];
}

std::unique_ptr<FlowGraph> ProgramCode::build_graph(const UnwindTables& tables, Address address) {
  constexpr std::uint64_t longest = 64 << 10;
  auto graph = std::make_unique<FlowGraph>();
  std::vector parts{tables.function_at(address)};
  std::uint64_t length = 0;
  for (std::size_t done = 0; done < parts.size(); ++done) {
    const AddressRange part = parts[done];
    if (length += part.size(); length > longest) return nullptr;
    if (!graph->entry && starts_function(part.start)) graph->entry = graph->nodes.size();
    for_each_effect(bytes_at(part.start), part, [&](Address at, const Effect& effect) {
      graph->by_address[at] = static_cast<FlowGraph::NodeId>(graph->nodes.size());
      graph->nodes.push_back({at, effect});
      const auto has_target = [&](AddressRange each) { return each.contains(effect.target); };
      if (jumps(effect) && std::ranges::none_of(parts, has_target) &&
          !starts_function(effect.target) && tables.function_at(effect.target).size() != 0)
        parts.push_back(tables.function_at(effect.target));
    });
  }
  if (graph->nodes.empty()) return nullptr;
  if (graph->entry >= graph->nodes.size()) graph->entry.reset();
  const auto call = std::ranges::find(graph->nodes, Flow::call,
                                      [](const auto& node) { return node.effect.flow; });
  const auto layout = call != graph->nodes.end() ? tables.layout_at(call->address) : std::nullopt;
  graph->has_frame_pointer = layout && layout->base == Registers::frame_pointer;
  link(*graph);
  for (const AddressRange part : parts) parts_.try_emplace(part.start, graph.get());
  return graph;
}

void ProgramCode::link(FlowGraph& graph) {
  using NodeId = FlowGraph::NodeId;
  const auto connect = [&](NodeId from, NodeId to) {
    graph.nodes[from].next.push_back(to);
    graph.nodes[to].previous.push_back(from);
  };
  std::vector<NodeId> switches;
  const auto count = static_cast<NodeId>(graph.nodes.size());
  for (NodeId id = 0; id < count; ++id) {
    const Effect effect = graph[id].effect;
    // Padding that nothing leads to must not make the code after it look shared.
    const bool is_dead = effect.is_padding && graph[id].previous.empty() && id != graph.entry;
    const Callee callee = effect.flow == Flow::call ? look_at_callee(effect) : Callee();
    graph.nodes[id].leaf = callee.leaf;
    const bool goes_on = (effect.flow == Flow::onward && !is_dead) || effect.flow == Flow::branch ||
                         (effect.flow == Flow::call && callee.may_return);
    if (goes_on && graph.by_address.contains(effect.next))
      connect(id, graph.by_address[effect.next]);
    if (jumps(effect) && graph.by_address.contains(effect.target)) {
      connect(id, graph.by_address[effect.target]);
    } else if (effect.flow == Flow::branch) {
      graph.nodes.push_back({.address = graph[id].address,
                             .effect = {.flow = Flow::jump, .target = effect.target},
                             .is_tail_call = true,
                             .is_made_up = true});
      connect(id, static_cast<NodeId>(graph.nodes.size() - 1));
    } else if (effect.flow == Flow::jump || effect.flow == Flow::computed_jump) {
      // A switch jumps with its frame in place, or through a table.
      const UnwindTables* const tables = tables_at(graph[id].address);
      const auto layout = tables != nullptr ? tables->layout_at(graph[id].address) : std::nullopt;
      graph.nodes[id].is_tail_call =
          effect.flow == Flow::jump ||
          (layout && std::cmp_equal(layout->frame_end, Registers::pushed_by_call));
      if (effect.flow == Flow::computed_jump && !effect.pointer && !effect.loaded)
        switches.push_back(id);
    }
  }
  link_switches(graph, switches, count);
}

std::set<Address> ProgramCode::functions_called(std::span<const char* const> names) const {
  std::set<Address> found;
  for (const Module* const module : target_.modules.loaded()) {
    if (!module->image) continue;
    module->image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.is_function && std::ranges::count(names, symbol.name) > 0)
        found.insert(module->at(symbol.address));
    });
  }
  return found;
}

const std::set<Address>& ProgramCode::throwers() {
  constexpr std::array names = {"_Unwind_RaiseException", "longjmp", "_longjmp", "siglongjmp",
                                "__longjmp_chk"};
  return throwers_ ? *throwers_ : throwers_.emplace(functions_called(names));
}

bool ProgramCode::passes_on(Address function) {
  constexpr std::array names = {
      "pthread_create",
      "thrd_create",
      "clone",
      "makecontext",
      "pthread_setspecific",
      "tss_set",
      "pthread_exit",
      "tsearch",
      "hsearch",
      "hsearch_r",
      "insque",
      "fopencookie",
      "__cxa_throw",
      "_ZNSt8__detail15_List_node_base7_M_hookEPS0_",
      "_ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_tree_node_baseS0_RS_"};
  if (!passers_) passers_ = functions_called(names);
  return passers_->contains(function);
}

}  // namespace heapspy
