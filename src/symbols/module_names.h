#pragma once

#include <memory>
#include <vector>

#include "symbols/debug_files.h"
#include "symbols/debug_info.h"
#include "symbols/go_table.h"
#include "symbols/symbol_table.h"

namespace heapspy {

// Everything that can name addresses in one module.
class ModuleNames {
 public:
  ModuleNames(const Module& module, DebugFiles& debug_files);

  // Innermost first, and never empty.
  std::vector<SourceFrame> frames_at(std::uint64_t address);
  // The variable or function that covers the address, if it has a symbol.
  const Symbol* symbol_at(std::uint64_t address) const { return symbols_.find(address); }
  const SymbolTable& symbols() const { return symbols_; }

  bool has_lines() const { return debug_info_ != nullptr; }
  DebugInfo* debug_info() const { return debug_info_.get(); }

 private:
  std::vector<std::shared_ptr<ElfImage>> images_;
  SymbolTable symbols_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<GoTable> go_table_;
};

}  // namespace heapspy
