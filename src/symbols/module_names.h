#pragma once

#include <memory>
#include <vector>

#include "base/notice.h"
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
  // Why debug information is left out or was not found, where there is more to say than that.
  const std::optional<Notice>& obstacle() const { return obstacle_; }

 private:
  std::vector<std::shared_ptr<ElfImage>> images_;
  SymbolTable symbols_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<GoTable> go_table_;
  std::optional<Notice> obstacle_;
};

// The notice for a module whose debug file was not found.
Notice missing_debug_file(const std::string& path, const std::string& build_id,
                          const DebugFiles& debug_files);

}  // namespace heapspy
