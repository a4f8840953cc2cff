#include "pools/list_uses.h"

#include <algorithm>
#include <vector>

#include "base/ids.h"

namespace heapspy {
namespace {

// What a word may be, give or take a constant.
struct Origin {
  enum class Kind : std::uint8_t {
    argument,
    stack,
    global,          // Its address.
    indexed_global,  // That, plus a variable.
    first_slot,      // Read from this head.
    second_slot,     // Read from its first slot.
  };

  Kind kind;
  std::uint64_t value;

  bool is_global() const { return kind == Kind::global || kind == Kind::indexed_global; }
  auto operator<=>(const Origin&) const = default;
};
using Origins = std::set<Origin>;
using Words = std::map<WordPlace, Origins>;  // Registers, and words on the stack.

// Follows origins along every path, until none adds any.
class ListFlow {
 public:
  ListFlow(const FlowGraph& graph, const std::function<bool(const Effect&)>& returns_its_argument)
      : graph_(graph), returns_its_argument_(returns_its_argument), before_(graph.nodes.size()) {}

  ListUses run(FlowGraph::NodeId entry) && {
    Words& at_entry = before_[entry].emplace();
    for (std::uint64_t position = 0; const unsigned number : Registers::arguments)
      at_entry[{number}] = {{Origin::Kind::argument, ++position}};
    for (std::set waiting = {entry}; !waiting.empty();) {
      const FlowGraph::NodeId id = waiting.extract(waiting.begin()).value();
      Words words = before_[id].value_or(Words());
      current_ = id;
      step(graph_[id], words);
      for (const FlowGraph::NodeId next : graph_[id].next) {
        if (add_to(before_[next], words)) waiting.insert(next);
      }
    }
    std::erase_if(uses_.takes, [&](ListHead head) { return !returned_.contains(head); });
    std::erase_if(uses_.gives, [&](const auto& each) { return !read_.contains(each.first); });
    for (const auto& [id, head] : givings_) {
      if (is_in_loop(id)) uses_.gives_in_loop.insert(head);
    }
    return std::move(uses_);
  }

 private:
  // A pointer that steps through an array in a loop would have ever more.
  static constexpr std::size_t most_origins = 6;

  static bool add_to(std::optional<Words>& known, const Words& words) {
    bool has_grown = !known;
    Words& all = known ? *known : known.emplace();
    for (const auto& [place, origins] : words) {
      Origins& so_far = all[place];
      for (const Origin& origin : origins)
        has_grown |= so_far.size() < most_origins && so_far.insert(origin).second;
    }
    return has_grown;
  }

  bool is_in_loop(FlowGraph::NodeId id) const {
    return std::ranges::any_of(graph_[id].next, [&](FlowGraph::NodeId next) {
      return graph_.reach(next, {}).contains(id);
    });
  }

  static Origins origins_of(const Words& words, std::optional<WordPlace> place) {
    const auto found = place ? words.find(*place) : words.end();
    return found != words.end() ? found->second : Origins();
  }
  static Origins in_register(const Words& words, std::optional<unsigned> number) {
    return number ? origins_of(words, WordPlace{*number}) : Origins();
  }

  // The graph knows of a frame pointer only in a function that makes calls.
  bool is_on_stack(const Words& words, const WordPlace& place) const {
    return graph_.is_on_stack(place) ||
           (place.offset && place.base == Registers::frame_pointer &&
            in_register(words, place.base).contains({Origin::Kind::stack, 0}));
  }

  // The addresses in globals that a transfer may be about.
  static Origins globals_of(const Words& words, const Effect::Transfer& transfer) {
    const Origin::Kind least = transfer.index ? Origin::Kind::indexed_global : Origin::Kind::global;
    if (!transfer.base) return {{least, transfer.offset}};
    Origins globals;
    for (const auto number : {transfer.base, transfer.index}) {
      for (const Origin& origin : in_register(words, number)) {
        if (origin.is_global())
          globals.insert({std::max(origin.kind, least), origin.value + transfer.offset});
      }
    }
    return globals;
  }

  std::vector<ListHead> heads_of(const Words& words, const Effect::Transfer& transfer) {
    Origins places = globals_of(words, transfer);
    if (places.empty())
      places = {
          {transfer.index ? Origin::Kind::indexed_global : Origin::Kind::global, transfer.offset}};
    std::vector<ListHead> heads;
    for (const Origin& place : places) {
      heads.push_back(ListHead{place.value});
      if (place.kind == Origin::Kind::indexed_global) uses_.indexed.insert(heads.back());
    }
    return heads;
  }

  Origins load(const Words& words, const Effect::Transfer& transfer) {
    Origins loaded;
    for (const ListHead head : heads_of(words, transfer)) {
      read_.insert(head);
      loaded.insert({Origin::Kind::first_slot, raw(head)});
    }
    for (const Origin& base : in_register(words, transfer.base)) {
      if (base.kind == Origin::Kind::first_slot)
        loaded.insert({Origin::Kind::second_slot, base.value});
    }
    return loaded;
  }

  void store(const Words& words, const Effect::Transfer& transfer) {
    const bool is_in_argument = std::ranges::count(in_register(words, transfer.base),
                                                   Origin::Kind::argument, &Origin::kind) > 0;
    for (const Origin& stored : in_register(words, transfer.value)) {
      if (is_in_argument && stored.kind == Origin::Kind::first_slot)
        uses_.links.insert(ListHead{stored.value});
    }
    for (const ListHead head : heads_of(words, transfer)) {
      uses_.stores.insert(head);
      for (const Origin& stored : in_register(words, transfer.value)) {
        if (stored == Origin{Origin::Kind::second_slot, raw(head)}) uses_.takes.insert(head);
        if (stored.kind != Origin::Kind::argument) continue;
        uses_.gives[head] = static_cast<std::uint8_t>(stored.value);
        givings_.emplace(current_, head);
      }
    }
  }

  // What the register that an instruction writes may be afterwards.
  Origins result_of(const Effect& effect, const Words& words) {
    using enum Effect::Transfer::Kind;
    const std::optional<Effect::Transfer>& transfer = effect.transfer;
    if (effect.source == WordPlace{Registers::stack_pointer}) return {{Origin::Kind::stack, 0}};
    if (effect.source && (!effect.source->offset || is_on_stack(words, *effect.source)))
      return origins_of(words, effect.source);
    if (transfer && transfer->kind == load) return this->load(words, *transfer);
    Origins result;
    if (transfer && transfer->kind == address) {
      result = in_register(words, transfer->index ? std::nullopt : transfer->base);
      std::erase_if(result, [](const Origin& origin) { return origin.is_global(); });
      result.merge(globals_of(words, *transfer));
    } else if (effect.keeps) {
      result = origins_of(words, effect.destination);
      result.merge(in_register(words, effect.adjusted));
    } else {
      for (unsigned number = 0; number < Registers::count; ++number) {
        for (const Origin& origin : effect.read[number] ? in_register(words, number) : Origins()) {
          if (origin.is_global()) result.insert({Origin::Kind::indexed_global, origin.value});
        }
      }
    }
    return result;
  }

  void call(const FlowGraph::Node& node, Words& words) const {
    const Origins result = returns_its_argument_(node.effect)
                               ? in_register(words, Registers::arguments.front())
                               : Origins();
    std::erase_if(words, [&](const auto& each) {
      const WordPlace& place = each.first;
      if (place.offset) return false;
      return node.leaf ? node.leaf->written[place.base]
                       : std::ranges::count(Registers::callee_saved, place.base) == 0;
    });
    if (!result.empty()) words[{Registers::result}] = result;
  }

  void step(const FlowGraph::Node& node, Words& words) {
    const Effect& effect = node.effect;
    if (node.is_call()) call(node, words);
    if (effect.flow == Effect::Flow::leave || node.is_tail_call) {
      for (const Origin& origin : in_register(words, Registers::result)) {
        if (origin.kind == Origin::Kind::first_slot) returned_.insert(ListHead{origin.value});
      }
    }
    if (effect.flow != Effect::Flow::onward) return;
    const auto& transfer = effect.transfer;
    const bool is_to_stack = effect.destination && is_on_stack(words, *effect.destination);
    if (transfer && transfer->kind == Effect::Transfer::Kind::store && !is_to_stack)
      return store(words, *transfer);
    const auto destination =
        transfer && !is_to_stack ? WordPlace{transfer->value} : effect.destination;
    Origins result = result_of(effect, words);
    std::erase_if(words, [&](const auto& each) {
      return each.first == destination || (!each.first.offset && effect.written[each.first.base]);
    });
    if (destination && (!destination->offset || is_to_stack) && !result.empty())
      words[*destination] = std::move(result);
  }

  const FlowGraph& graph_;
  const std::function<bool(const Effect&)>& returns_its_argument_;
  std::vector<std::optional<Words>> before_;  // By node.
  FlowGraph::NodeId current_ = 0;
  std::set<std::pair<FlowGraph::NodeId, ListHead>> givings_;
  std::set<ListHead> read_;
  std::set<ListHead> returned_;
  ListUses uses_;
};

}  // namespace

ListUses find_list_uses(const FlowGraph& graph,
                        const std::function<bool(const Effect&)>& returns_its_argument) {
  return graph.entry ? ListFlow(graph, returns_its_argument).run(*graph.entry) : ListUses();
}

}  // namespace heapspy
