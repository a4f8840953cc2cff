#pragma once

#include <deque>
#include <vector>

#include "attach/process.h"
#include "base/clock.h"
#include "base/stack_tree.h"
#include "unwind/code_map.h"

namespace heapspy {

// The target's modules. Each file is opened when it is first seen, so that it can still be read
// after it has been unloaded or deleted, or the target has exited.
class LoadedModules final : public CodeMap {
 public:
  explicit LoadedModules(const Process& process);

  // Reads the memory map again. Keeps what it has if the process is gone.
  void refresh();
  const MemoryMap& memory_map() const { return map_; }

  // By address.
  std::vector<const Module*> loaded() const;
  bool is_loaded(ModuleId id) const;
  // Ids run from 1 to this.
  std::size_t count() const { return all_.size(); }
  // Loaded or not. Null for ModuleId::none.
  const Module* module(ModuleId id) const;

  // A stack's addresses from the allocator's caller on, each in the last byte of its call. They end
  // at the first frame that is in no loaded module, as a script's is not.
  std::vector<Address> calls_of(const StackTree& stacks, StackId stack, std::size_t most) const;

  const Module* module_at(Address address) override;
  bool is_code(Address address) override;
  unsigned generation() const override { return generation_; }

 private:
  struct Entry {
    Mapping code;
    const Module* module;
  };

  const Module& load(const Mapping& code);
  std::shared_ptr<ElfImage> open_image(const Mapping& code) const;
  const Module* find(Address address) const;

  const Process& process_;
  MemoryMap map_;
  std::deque<Module> all_;
  std::vector<Entry> loaded_;
  unsigned generation_ = 0;
  Deadline next_refresh_{-Seconds::max()};
};

}  // namespace heapspy
