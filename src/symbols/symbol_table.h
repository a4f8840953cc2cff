#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "symbols/elf_image.h"

namespace heapspy {

// Addresses to symbols. The images must outlive it.
class SymbolTable {
 public:
  explicit SymbolTable(std::span<const std::shared_ptr<ElfImage>> images);

  // The symbol that covers the address, by its best-known alias. Never merely the nearest one.
  const Symbol* find(std::uint64_t address) const;
  // Of one of its variables, demangled. The second of two statics with one name is "cache #2".
  std::string variable_name(const Symbol& symbol) const;

 private:
  std::vector<Symbol> symbols_;
  std::vector<std::pair<std::string_view, std::uint64_t>> statics_;  // With addresses. Sorted.
};

}  // namespace heapspy
