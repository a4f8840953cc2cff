#include "target/loaded_modules.h"

#include <algorithm>

#include "attach/remote_calls.h"
#include "symbols/image_in_memory.h"

namespace heapspy {
namespace {

constexpr std::string_view vdso = "[vdso]";

bool is_module_code(const Mapping& mapping) {
  return mapping.executable && (mapping.path.starts_with('/') || mapping.path == vdso) &&
         mapping.path != RemoteCalls::memory_file_path;
}

// An executable mapping rarely starts at the beginning of its file, and with lld it shares its
// first page with the segment before.
void place(Module& module, const Mapping& code) {
  for (const Segment& segment : module.image->segments()) {
    if (!segment.executable || code.file_offset >= segment.file_offset + segment.file_size ||
        code.file_offset + code.range.size() <= segment.file_offset) {
      continue;
    }
    module.bias =
        code.range.start.value() - code.file_offset + segment.file_offset - segment.address;
    return;
  }
  module.image = nullptr;
}

}  // namespace

LoadedModules::LoadedModules(const Process& process) : process_(process) {
  refresh();
}

void LoadedModules::refresh() {
  const Stopwatch reading;
  MemoryMap map = process_.memory_map();
  // Looking for unknown code may take a twentieth of the time, and the target's mmap waits for it.
  // Time that was not used for it can be made up for in a burst.
  constexpr Seconds burst{0.2};
  next_refresh_ = Deadline(std::max(next_refresh_.remaining(), -burst) + reading.elapsed() * 20);
  if (map.empty() || process_.is_gone()) return;
  map_ = std::move(map);

  std::vector<Entry> loaded;
  std::size_t kept = 0;
  for (const Mapping& mapping : map_) {
    if (!is_module_code(mapping)) continue;
    const auto old =
        std::ranges::lower_bound(loaded_, mapping.range.start, {},
                                 [](const Entry& entry) { return entry.code.range.start; });
    const bool is_same = old != loaded_.end() && old->code.range == mapping.range &&
                         old->code.inode == mapping.inode &&
                         old->code.file_offset == mapping.file_offset;
    kept += is_same ? 1 : 0;
    loaded.push_back({mapping, is_same ? old->module : &load(mapping)});
  }
  if (kept != loaded_.size()) ++generation_;
  loaded_ = std::move(loaded);
}

const Module& LoadedModules::load(const Mapping& code) {
  Module& module =
      all_.emplace_back(Module{.id = ModuleId{static_cast<std::uint32_t>(all_.size() + 1)},
                               .path = without_deletion_mark(code.path),
                               .range = code.range,
                               .bias = code.range.start.value() - code.file_offset,
                               .image = open_image(code)});
  if (module.image) place(module, code);
  return module;
}

std::shared_ptr<ElfImage> LoadedModules::open_image(const Mapping& code) const {
  if (code.path == vdso) {
    return ElfImage::from_bytes(process_.read_bytes(code.range.start, code.range.size()));
  }
  if (const Descriptor file = process_.open_mapped_file(code)) return ElfImage::open(file);
  // It was deleted or replaced, and only root can open it still.
  Address header;
  for (const Mapping& mapping : map_) {
    if (mapping.range.start <= code.range.start && mapping.inode == code.inode &&
        mapping.file_offset == 0) {
      header = mapping.range.start;
    }
  }
  return read_image_from_memory(process_, header);
}

std::vector<const Module*> LoadedModules::loaded() const {
  std::vector<const Module*> modules;
  modules.reserve(loaded_.size());
  for (const Entry& entry : loaded_) modules.push_back(entry.module);
  return modules;
}

std::vector<Address> LoadedModules::calls_of(const StackTree& stacks, StackId stack,
                                             std::size_t most) const {
  std::vector<Address> calls;
  for (std::uint32_t index = stacks.nodes.at(raw(stack)).parent;
       index > StackTree::incomplete_root && calls.size() < most;
       index = stacks.nodes[index].parent) {
    const StackTree::Node& frame = stacks.nodes[index];
    if (frame.module == ModuleId::none || frame.module == ModuleId::script ||
        !is_loaded(frame.module))
      break;
    calls.push_back(module(frame.module)->at(frame.offset));
  }
  return calls;
}

bool LoadedModules::is_loaded(ModuleId id) const {
  return find(module(id)->range.start) == module(id);
}

const Module* LoadedModules::module(ModuleId id) const {
  return id == ModuleId::none ? nullptr : &all_.at(raw(id) - 1);
}

const Module* LoadedModules::find(Address address) const {
  const auto entry = std::ranges::upper_bound(
      loaded_, address, {}, [](const Entry& candidate) { return candidate.code.range.end; });
  return entry != loaded_.end() && entry->code.range.contains(address) ? entry->module : nullptr;
}

const Module* LoadedModules::module_at(Address address) {
  if (const Module* const module = find(address)) return module;
  const Mapping* const mapping = find_mapping(map_, address);
  if ((mapping != nullptr && mapping->executable) || !next_refresh_.passed()) return nullptr;
  refresh();
  return find(address);
}

bool LoadedModules::is_code(Address address) {
  const Mapping* const mapping = find_mapping(map_, address);
  return mapping != nullptr && mapping->executable &&
         mapping->path != RemoteCalls::memory_file_path;
}

}  // namespace heapspy
