#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "symbols/elf_image.h"

namespace heapspy {

// Addresses to symbols. The images must outlive it.
class SymbolTable {
 public:
  explicit SymbolTable(std::span<const std::shared_ptr<ElfImage>> images);

  // The symbol that covers the address, by its best-known alias. Never merely the nearest one.
  const Symbol* find(std::uint64_t address) const;

 private:
  std::vector<Symbol> symbols_;
};

}  // namespace heapspy
