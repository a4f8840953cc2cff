#include "holders/guessed_roots.h"

#include <fmt/format.h>

#include "base/heap_census.h"
#include "base/text.h"

namespace heapspy {

void GuessedRoots::add(RootKind kind, Tid thread, Address where, Node cell, std::uint64_t offset) {
  if (const auto after = variables_.upper_bound(where); after != variables_.begin()) {
    const auto& [start, variable] = *std::prev(after);
    if (where - start < variable.type->size) {
      const Route route =
          names_.route_to_word(*variable.type, where - start, GraphTypes::Joint::dot);
      return graph_.add_edge(variable.root, cell, route, Hold::guessed, {where - start, offset});
    }
  }
  const Module* const module = kind == RootKind::global ? types_.module_at(where) : nullptr;
  if (module == nullptr) {
    const auto [known, is_new] = by_thread_.try_emplace({kind, thread});
    if (is_new) {
      known->second =
          root_named(root_words(kind, raw(thread)), {.kind = RouteStep::Kind::nameless_root,
                                                     .id = graph_.name(root_words(kind, 0)),
                                                     .root = kind});
    }
    graph_.add_edge(known->second, cell, Route::none, Hold::guessed, {0, offset});
  } else if (const Symbol* const symbol = types_.symbol_at(where)) {
    const auto [known, is_new] = by_symbol_.try_emplace(symbol);
    if (is_new) {
      const std::string name = types_.global_name(*module, *symbol);
      known->second = root_named(name, {.kind = RouteStep::Kind::variable, .root = kind});
      modules_[name] = module;
    }
    graph_.add_edge(known->second, cell, Route::none, Hold::guessed, {0, offset});
  } else {
    if (!run_.empty() && !continues_array(run_.back(), {where, cell, offset})) add_places();
    run_.push_back({where, cell, offset});
  }
}

GlobalModules GuessedRoots::finish() && {
  if (!run_.empty()) add_places();
  return std::move(modules_);
}

Node GuessedRoots::root_named(const std::string& name, RouteStep step) {
  const auto [named, is_new] = by_name_.try_emplace(name);
  step.text = graph_.name(name);
  if (is_new) named->second = graph_.add_root(step, first_rank_ + raw(step.root));
  return named->second;
}

bool GuessedRoots::continues_array(Pointer last, Pointer next) const {
  constexpr std::uint64_t widest_gap = 32 * word_size;
  return next.where - last.where <= widest_gap &&
         size_class_of(index_.contents(last.cell).size()) ==
             size_class_of(index_.contents(next.cell).size());
}

// Without symbols, only a long run of like pointers can be told from separate variables.
void GuessedRoots::add_places() {
  constexpr std::size_t shortest_array = 8;
  constexpr std::size_t most_places = 1 << 16;
  const Module& module = *types_.module_at(run_.front().where);
  const std::string name = fmt::format("a global of {}", base_name(module.path));
  const Node root =
      root_named(name, {.kind = RouteStep::Kind::nameless_root, .root = RootKind::global});
  modules_[name] = &module;
  Route route = Route::none;
  for (const auto [where, cell, offset] : run_) {
    if ((route == Route::none || run_.size() < shortest_array) && ++places_ <= most_places) {
      const std::uint64_t address = module.file_address(where);
      route = graph_.add_step(Route::none, {.kind = RouteStep::Kind::place,
                                            .text = graph_.name(fmt::format(" at {:#x}", address)),
                                            .module = &module,
                                            .file_address = address});
    }
    graph_.add_edge(root, cell, route, Hold::guessed, {0, offset});
  }
  run_.clear();
}

}  // namespace heapspy
