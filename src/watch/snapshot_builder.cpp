#include "watch/snapshot_builder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attach/procfs.h"
#include "attach/remote_calls.h"
#include "attach/residency.h"
#include "base/error.h"

namespace heapspy {
namespace {

// Of shared mappings, only those of plain memory may hold the process's pointers.
bool may_hold_pointers(const Mapping& mapping) {
  if (mapping.path == RemoteCalls::memory_file_path || mapping.path.starts_with("[v")) return false;
  return !mapping.shared ||
         (mapping.writable &&
          std::ranges::any_of(
              std::array{"/dev/zero", "/SYSV", "/memfd:", "/dev/shm/", "[anon_shmem"},
              [&](const char* prefix) { return mapping.path.starts_with(prefix); }));
}

Tid any_thread_of(const Process& process) {
  return find_live_thread(process.pid()).value_or(leader_of(process.pid()));
}

}  // namespace

BadPlace find_heap_code(const LoadedModules& modules) {
  // malloc.c's static functions come first, and have no symbols in a stripped library.
  constexpr std::uint64_t static_functions = 20 << 10;
  constexpr std::array names = {"__libc_malloc",  "__libc_free",     "__libc_calloc",
                                "__libc_realloc", "__libc_memalign", "malloc_trim"};
  std::vector<AddressRange> code;
  for (const Module* module : modules.loaded()) {
    const bool may_be_libc = module->path.find("/libc") != std::string::npos ||
                             module->path.find(".so") == std::string::npos;
    if (!module->image || !may_be_libc) continue;
    module->image->for_each_symbol([&](const Symbol& symbol) {
      if (std::ranges::find(names, symbol.name) == names.end()) return;
      code.push_back({module->at(symbol.address) - static_functions,
                      module->at(symbol.address + symbol.size)});
    });
  }
  return [all = RangeSet(std::move(code))](Address pc) { return all.contains(pc); };
}

std::size_t SnapshotBuilder::Memory::read_some(Address address, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const Address from = address + done;
    std::span<std::byte> rest = into.subspan(done);
    const auto copy = copies_by_end.upper_bound(from);
    const Address copy_start =
        copy != copies_by_end.end() ? copy->first - copy->second.size() : Address(~0ULL);
    if (copy != copies_by_end.end() && from >= copy_start) {
      rest = rest.first(std::min<std::uint64_t>(rest.size(), copy->first - from));
      std::memcpy(rest.data(), &copy->second[from - copy_start], rest.size());
      done += rest.size();
      continue;
    }
    rest = rest.first(std::min<std::uint64_t>(rest.size(), copy_start - from));
    const std::size_t count = source->read_some(from, rest);
    done += count;
    if (count == 0 || count < rest.size()) break;
  }
  return done;
}

SnapshotBuilder::SnapshotBuilder(Target& target, std::vector<MappingUsage> usage,
                                 BadPlace heap_code, std::optional<ExitCall> exiting)
    : target_(target),
      usage_(std::move(usage)),
      heap_code_(std::move(heap_code)),
      exiting_(exiting),
      epoll_descriptors_(list_epoll_descriptors(any_thread_of(target.process))) {}

void SnapshotBuilder::record_threads(std::span<const StoppedThread> threads) {
  for (const StoppedThread& stopped : threads) {
    const MachineState& state = stopped.state();
    const bool is_exiting = exiting_ && exiting_->thread_pointer == state.thread_pointer();
    Registers& registers = registers_.emplace_back(is_exiting ? exiting_->caller : state.general());
    Snapshot::Thread& thread = snapshot_.threads.emplace_back();
    thread.tid = stopped.tid();
    thread.thread_pointer = state.thread_pointer();
    thread.sp = registers.sp() - (is_exiting ? 0 : red_zone);
    thread.may_be_allocating = !is_exiting && state.may_be_allocating();
    if (!is_exiting) thread.registers = stopped.vector_registers();
    std::ranges::copy(bytes_of(registers), std::back_inserter(thread.registers));
  }
  for (const int descriptor : epoll_descriptors_) {
    std::ranges::copy(read_epoll_data(threads.front().tid(), descriptor),
                      std::back_inserter(snapshot_.kernel_words));
  }
}

void SnapshotBuilder::copy_what_is_not_inherited() {
  const Residency residency(target_.process.pid());
  for (const MappingUsage& entry : usage_) {
    if (entry.is_inherited || entry.is_device || !may_hold_pointers(entry.mapping)) continue;
    std::vector<AddressRange> parts;
    residency.find_occupied(entry.mapping, parts);
    for (const AddressRange part : parts) {
      Bytes copy = target_.process.read_bytes(part.start, part.size());
      occupied_.push_back({part.start, part.start + copy.size()});
      memory_.copies_by_end[occupied_.back().end] = std::move(copy);
    }
  }
}

void SnapshotBuilder::find_occupied(const Process& source) {
  const Residency own(source.pid());
  // A clone has yet to map the pages that it shares.
  const Residency original(target_.process.pid());
  for (const Mapping& mapping : snapshot_.map) {
    const auto entry =
        std::ranges::lower_bound(usage_, mapping.range.start, {},
                                 [](const MappingUsage& each) { return each.mapping.range.start; });
    const bool is_known = entry != usage_.end() && entry->mapping == mapping;
    // Reservations can be terabytes long.
    const bool is_unused = is_known
                               ? entry->is_device || (!mapping.writable && entry->anonymous == 0)
                               : !mapping.readable;
    if (may_hold_pointers(mapping) && !is_unused)
      (mapping.shared ? original : own).find_occupied(mapping, occupied_);
  }
  snapshot_.occupied = RangeSet(std::move(occupied_));
}

void SnapshotBuilder::find_globals() {
  std::vector<AddressRange> all;
  std::vector<AddressRange> initialised;
  for (const Module* module : target_.modules.loaded()) {
    if (!module->image) continue;
    for (const Segment& segment : module->image->segments()) {
      if (!segment.writable) continue;
      const Address start = module->at(segment.address);
      all.push_back(
          {start.align_down(word_size), (start + segment.memory_size).align_up(word_size)});
      snapshot_.occupied.for_each_part_of(
          {start, start + segment.file_size}, [&](AddressRange part) {
            // A structure may start on a page that was never written.
            initialised.push_back({std::max(start, part.start - page_size), part.end});
          });
    }
  }
  snapshot_.globals = RangeSet(std::move(all));
  snapshot_.initialised_globals = RangeSet(std::move(initialised));
}

void SnapshotBuilder::examine_stack(Snapshot::Thread& thread, const Registers& registers) {
  StackMemory stack(memory_);
  const Backtrace& trace = target_.unwinder.unwind(registers, stack);
  // A fiber's stack may be an array in a frame of the thread's own.
  constexpr std::uint64_t start_up_frame = 256;
  const Address main_top = target_.process.main_stack_top();
  const bool is_on_main_stack =
      find_mapping(snapshot_.map, thread.sp) == find_mapping(snapshot_.map, main_top);
  const bool ends_early =
      is_on_main_stack && trace.complete && main_top - trace.last_sp > start_up_frame;
  thread.has_frames_below = trace.crosses_signal || ends_early;
  thread.stack_top = trace.complete ? trace.last_sp : thread.thread_pointer;
  const std::span<const Address> frames = trace.frames().first(
      trace.crosses_signal ? trace.depth : std::min<std::size_t>(trace.depth, 1));
  snapshot_.allocator_is_busy |= std::ranges::any_of(frames, heap_code_);
}

const Snapshot& SnapshotBuilder::build(const Process& source) {
  memory_.source = &source;
  snapshot_.memory = &memory_;
  snapshot_.map = source.memory_map();
  if (snapshot_.map.empty()) throw TargetGone();
  find_occupied(source);
  for (const MappingUsage& entry : usage_) {
    const auto place = std::ranges::upper_bound(snapshot_.map, entry.mapping.range.start, {},
                                                [](const Mapping& each) { return each.range.end; });
    const bool is_missing =
        place == snapshot_.map.end() || !place->range.overlaps(entry.mapping.range);
    if (!entry.is_inherited && is_missing) snapshot_.map.insert(place, entry.mapping);
  }
  find_globals();
  for (std::size_t index = 0; index < registers_.size(); ++index)
    examine_stack(snapshot_.threads[index], registers_[index]);
  return snapshot_;
}

}  // namespace heapspy
