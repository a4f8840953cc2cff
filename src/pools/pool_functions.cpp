#include "pools/pool_functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "drops/program_code.h"
#include "isa/result_flow.h"
#include "pools/list_uses.h"
#include "types/program_types.h"

namespace heapspy {
namespace {

// A pool's functions are compiled together, so they lie this near to each other.
constexpr std::uint64_t neighbourhood = 24 << 10;

class FunctionSearch {
 public:
  FunctionSearch(Target& target, DebugFiles& debug_files, std::span<const Address> calls)
      : modules_(target.modules),
        code_(target),
        types_(modules_.loaded(), debug_files, {}, [](double /*share*/) {}),
        calls_(calls) {}

  // Whatever cuts a new block up also writes to the head of the free list.
  void run(Pool& pool) {
    for (const Address call : calls_) {
      const Address entry = entry_of(call);
      if (!entry) continue;
      std::vector heads(uses_of(entry).stores.begin(), uses_of(entry).stores.end());
      std::ranges::stable_partition(heads, [this](ListHead head) { return is_global(head); });
      for (const ListHead head : heads) {
        // Fields of other structures have the same offset, so that alone says too little.
        if ((is_global(head) || takes_from(entry, head)) && name_functions(entry, head, pool))
          return;
      }
    }
  }

 private:
  bool is_global(ListHead head) { return types_.module_at(Address(raw(head))) != nullptr; }

  // Null for code that is not the program's.
  Address entry_of(Address address) {
    const FlowGraph* const graph =
        code_.is_programs_own(address) ? code_.graph_at(address) : nullptr;
    return graph != nullptr && graph->entry ? (*graph)[*graph->entry].address : Address();
  }

  const ListUses& uses_of(Address entry) {
    const auto [place, is_new] = uses_.try_emplace(entry);
    const FlowGraph* const graph = is_new ? code_.graph_at(entry) : nullptr;
    // The work grows faster than a function's length, and a pool's are short.
    constexpr std::size_t most_instructions = 800;
    if (graph == nullptr || graph->nodes.size() > most_instructions) return place->second;
    return place->second = find_list_uses(*graph, [this](const Effect& call) {
             const Address callee = code_.destination_of(call);
             return callee && !code_.is_programs_own(callee);
           });
  }

  // A function into which the taking has been inlined may leave the slot in the result's register.
  bool takes_from(Address entry, ListHead head) {
    if (!uses_of(entry).takes.contains(head)) return false;
    const auto function = types_.function_at(entry);
    return !function || types_.type_of(*function).kind == Type::Kind::pointer;
  }

  // The nearest first.
  std::vector<Address> functions_around(Address entry) const {
    const Module& module = *modules_.module_at(entry);
    const UnwindTables tables(module);
    std::vector<Address> entries;
    const Address end = std::min(entry + neighbourhood, module.range.end);
    for (Address at = entry - std::min(neighbourhood, entry - module.range.start); at < end;) {
      const AddressRange function = tables.function_at(at);
      if (tables.is_entry(function.start)) entries.push_back(function.start);
      at = std::max(function.end, at + 1);
    }
    std::ranges::sort(entries, {}, [entry](Address each) {
      return std::max(each, entry) - std::min(each, entry);
    });
    return entries;
  }

  bool calls(Address caller, Address callee, Effect::Flow how) {
    const FlowGraph* const graph = caller ? code_.graph_at(caller) : nullptr;
    return graph != nullptr && std::ranges::any_of(graph->nodes, [&](const FlowGraph::Node& node) {
             return node.is_call() && node.effect.flow == how && node.effect.target == callee;
           });
  }

  // Other functions may take slots too, as for moving them. The one that serves the program has
  // called for the new block, or has jumped to a slow path that did, or is called right after that.
  Address find_taker(std::span<const Address> near, ListHead head) {
    Address taker;
    for (const Address call : calls_) {
      const Address frame = entry_of(call);
      if (frame && takes_from(frame, head)) taker = frame;
      for (const Address other : near) {
        if (takes_from(other, head) && (calls(other, frame, Effect::Flow::jump) ||
                                        (!taker && calls(frame, other, Effect::Flow::call))))
          taker = other;
      }
    }
    return taker;
  }

  bool name_functions(Address cutter, ListHead head, Pool& pool) {
    const std::vector<Address> near = functions_around(cutter);
    const Address taker = find_taker(near, head);
    Address giver;
    // The function that only puts a slot back has no loop around that, and is shorter than those
    // that it is inlined in.
    const auto rank_of = [&](Address entry) {
      return std::pair(uses_of(entry).gives_in_loop.contains(head),
                       is_global(head) ? code_.graph_at(entry)->nodes.size() : 0);
    };
    for (const Address entry : taker ? near : std::vector<Address>()) {
      const ListUses& uses = uses_of(entry);
      if (uses.gives.contains(head) && !uses.takes.contains(head) &&
          (is_global(head) || uses.links.contains(head)) &&
          (!giver || rank_of(entry) < rank_of(giver)))
        giver = entry;
    }
    if (!taker || !giver) return false;
    const bool has_several_sizes =
        pool.slot_sizes.size() > 1 || uses_of(taker).indexed.contains(head);
    const auto sized = has_several_sizes ? find_size_argument(taker) : std::nullopt;
    pool.alloc = sized.value_or(fmt::format("{}:={}", name_of(taker), pool.slot_sizes.front()));
    pool.one_size_for_all = has_several_sizes && !sized;
    pool.free = fmt::format("{}:{}", name_of(giver), uses_of(giver).gives.at(head));
    return true;
  }

  // The taker may only be told which list to use. A caller that returns its result has the size.
  std::optional<std::string> find_size_argument(Address taker) {
    auto call = std::ranges::find(calls_, taker, [this](Address each) { return entry_of(each); });
    for (Address entry = taker; entry;) {
      if (const auto position = size_argument_of(entry))
        return fmt::format("{}:{}", name_of(entry), *position);
      if (call != calls_.end()) ++call;
      if (call == calls_.end() ||
          !follow_result(*call + 1, [this](Address at) { return code_.bytes_at(at); }).is_returned)
        break;
      entry = entry_of(*call);
    }
    return std::nullopt;
  }

  // A copy that the compiler has made of a function need not have the declared arguments.
  std::optional<std::size_t> size_argument_of(Address entry) {
    const auto function = types_.function_at(entry);
    if (!function || has_attribute(*function, DW_AT_abstract_origin)) return std::nullopt;
    std::optional<std::size_t> found;
    std::size_t position = 0;
    for_each_child(*function, [&](Dwarf_Die child) {
      if (tag_of(child) != DW_TAG_formal_parameter) return;
      const Type& type = types_.type_of(child);
      if (++position <= Registers::arguments.size() && !found && type.kind == Type::Kind::number &&
          type.size == word_size)
        found = position;
    });
    return found;
  }

  std::string name_of(Address entry) {
    const Module& module = *modules_.module_at(entry);
    const Symbol* const symbol = types_.symbol_at(entry);
    if (symbol != nullptr && module.at(symbol->address) == entry) return std::string(symbol->name);
    return fmt::format("{}+{:#x}", base_name(module.path), module.file_address(entry));
  }

  LoadedModules& modules_;
  ProgramCode code_;
  ProgramTypes types_;
  std::span<const Address> calls_;
  std::map<Address, ListUses> uses_;
};

}  // namespace

void find_pool_functions(Target& target, DebugFiles& debug_files, std::span<const Address> calls,
                         Pool& pool) {
  FunctionSearch(target, debug_files, calls).run(pool);
}

}  // namespace heapspy
