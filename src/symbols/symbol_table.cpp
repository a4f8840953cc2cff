#include "symbols/symbol_table.h"

#include <algorithm>
#include <tuple>

#include "symbols/demangle.h"

namespace heapspy {

SymbolTable::SymbolTable(std::span<const std::shared_ptr<ElfImage>> images) {
  for (const auto& image : images) {
    image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.size > 0 && !symbol.name.empty()) symbols_.push_back(symbol);
    });
  }
  // Of strdup, __strdup and __GI___strdup, people know the first.
  std::ranges::sort(symbols_, {}, [](const Symbol& symbol) {
    return std::tuple(symbol.address, !symbol.is_global, symbol.name.find_first_not_of('_'),
                      symbol.name.size(), symbol.name);
  });
  const auto aliases = std::ranges::unique(symbols_, {}, &Symbol::address);
  symbols_.erase(aliases.begin(), aliases.end());
  for (const Symbol& symbol : symbols_) {
    if (!symbol.is_function && !symbol.is_global)
      statics_.emplace_back(symbol.name, symbol.address);
  }
  std::ranges::sort(statics_);
}

std::string SymbolTable::variable_name(const Symbol& symbol) const {
  const auto place = [&](std::uint64_t address) {
    return std::ranges::lower_bound(statics_, std::pair(symbol.name, address));
  };
  const std::ptrdiff_t before = symbol.is_global ? 0 : place(symbol.address) - place(0);
  return heapspy::variable_name(symbol.name) +
         (before > 0 ? " #" + std::to_string(before + 1) : "");
}

const Symbol* SymbolTable::find(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  if (after == symbols_.begin()) return nullptr;
  const Symbol& symbol = *std::prev(after);
  return address - symbol.address < symbol.size ? &symbol : nullptr;
}

}  // namespace heapspy
