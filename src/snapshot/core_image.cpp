#include "snapshot/core_image.h"

#include <sys/procfs.h>

#include <algorithm>
#include <cstring>

#include "attach/remote_calls.h"
#include "base/text.h"
#include "scan/memory_window.h"
#include "snapshot/module_data.h"
#include "snapshot/thread_stack.h"

namespace heapspy {
namespace {

// A file's first page and its code are dumped too, and so is the stub, with its table of blocks.
bool may_hold_own_pointers(const Mapping& mapping) {
  if (mapping.path == RemoteCalls::memory_file_path || mapping.path.starts_with("[v")) return false;
  return mapping.writable || mapping.inode == 0 ||
         (mapping.file_offset != 0 && !mapping.executable);
}

}  // namespace

CoreImage::CoreImage(const CoreFile& core, CoreModules& modules, const ScanProgress& progress)
    : core_(core), modules_(modules) {
  make_map(modules);
  find_occupied(progress);
  const Globals data(modules.loaded());
  globals = data.all();
  initialised_globals = data.initialised(occupied);
  constants = data.constants(*this, occupied);
  find_main_stack_top();
  add_threads(modules, progress);
}

// The segments have the permissions, and a note has the paths.
void CoreImage::make_map(CoreModules& modules) {
  const CoreNotes& notes = core_.notes();
  std::vector<AddressRange> listed;
  for (const CoreFile::Segment& segment : core_.segments()) {
    Mapping& mapping = map.emplace_back(segment.mapping);
    const Address start = mapping.range.start;
    listed.push_back(mapping.range);
    if (const Mapping* const file = find_mapping(notes.files, start)) {
      mapping.path = file->path;
      mapping.inode = file->inode;
      mapping.file_offset = file->file_offset + (start - file->range.start);
      mapping.shared = mapping.writable && modules.owner_of(start) == nullptr;
    } else if (start == notes.auxiliary(AT_SYSINFO_EHDR)) {
      mapping.path = "[vdso]";
    } else if (mapping.range.contains(notes.auxiliary(AT_EXECFN))) {
      mapping.path = "[stack]";
    }
    if (mapping.writable && (mapping.inode == 0 || mapping.shared))
      omitted_bytes_ += mapping.range.size() - segment.dumped;
  }
  const RangeSet segments(std::move(listed));
  for (Mapping file : notes.files) {
    if (segments.bytes_in(file.range) != 0) continue;
    file.readable = true;
    file.executable = modules.is_code(file.range.start);
    map.push_back(std::move(file));
  }
  std::ranges::sort(map, {}, [](const Mapping& mapping) { return mapping.range.start; });
}

void CoreImage::find_occupied(const ScanProgress& progress) {
  std::vector<AddressRange> pages;
  for (const Mapping& mapping : map) {
    const CoreFile::Segment* const segment = core_.segment_at(mapping.range.start);
    if (segment != nullptr && may_hold_own_pointers(mapping))
      core_.find_filled(*segment, pages, progress);
  }
  occupied = RangeSet(std::move(pages));

  // gcore calls every mapping readable, even the guard of a stack. But guards let a scan pass over
  // the stacks that no thread has, and only thread pointers tell which those are. A core from
  // 32-bit ARM has none.
  const std::vector<CoreThread>& all = core_.notes().threads;
  const bool knows_stacks = std::ranges::count(all, Address(), &CoreThread::thread_pointer) == 0;
  for (Mapping& mapping : map) {
    if (mapping.inode == 0 && !mapping.writable && !mapping.executable &&
        occupied.bytes_in(mapping.range) == 0) {
      mapping.readable = !knows_stacks;
    }
  }
}

// A program starts with argc on top of its stack. After that come the pointers to its arguments and
// to its environment, and then the auxiliary vector, of which the core has a copy.
void CoreImage::find_main_stack_top() {
  constexpr std::uint64_t most_searched = 2 << 20;
  const Address end = core_.notes().auxiliary(AT_RANDOM).align_down(word_size);
  const Mapping* const stack = find_mapping(map, end);
  if (!end || stack == nullptr) return;
  const Address start = end - std::min(most_searched, end - stack->range.start);
  const Bytes words = core_.read_bytes(start, end - start);
  const Bytes& copy = core_.notes().auxiliary_vector;
  const auto* const found = static_cast<const std::uint8_t*>(
      words.empty() ? nullptr : memmem(words.data(), words.size(), copy.data(), copy.size()));
  const std::size_t vector = found != nullptr ? found - words.data() : 0;
  for (std::size_t count = 1; count * word_size <= vector; ++count) {
    const std::size_t offset = vector - count * word_size;
    if (const std::uint64_t word = MemoryWindow::word_at(words, offset);
        word != 0 && word < count) {
      main_stack_top_ = start + offset;
      return;
    }
  }
}

void CoreImage::add_threads(CoreModules& modules, const ScanProgress& progress) {
  Unwinder unwinder(core_.notes().pid, modules);
  const BadPlace heap_code = find_heap_code(modules.loaded());
  for (const CoreThread& each : core_.notes().threads) {
    progress("reading the threads", 0);
    Thread& thread = threads.emplace_back(Thread{.tid = each.tid,
                                                 .registers = each.vector_registers,
                                                 .thread_pointer = each.thread_pointer,
                                                 .may_be_allocating = each.may_be_allocating});
    set_registers(thread, each.registers);
    // An allocator that finds its heap corrupt aborts from some frames further in.
    const Backtrace& trace =
        examine_stack(thread, each.registers, *this, unwinder, *this, main_stack_top_);
    allocator_is_busy |= std::ranges::any_of(trace.frames(), heap_code);
  }
}

std::size_t CoreImage::read_some(Address address, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    std::size_t count = core_.read_some(address + done, into.subspan(done));
    if (count == 0) count = read_omitted(address + done, into.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

// What was not dumped is as it was at first: zeros, or the bytes of its file.
std::size_t CoreImage::read_omitted(Address address, std::span<std::byte> into) const {
  const Mapping* const mapping = find_mapping(map, address);
  if (mapping == nullptr || !mapping->readable) return 0;
  const std::uint64_t within = address - mapping->range.start;
  const CoreFile::Segment* const segment = core_.segment_at(address);
  if (segment != nullptr && within < segment->dumped) return 0;
  into = into.first(std::min<std::uint64_t>(into.size(), mapping->range.end - address));
  if (mapping->inode == 0) {
    std::ranges::fill(into, std::byte{});
    return into.size();
  }
  const Module* const module = modules_.owner_of(address);
  const ByteView file = module != nullptr ? module->image->file_bytes() : ByteView();
  const std::uint64_t offset = mapping->file_offset + within;
  if (offset >= file.size()) return 0;
  const std::size_t count = std::min<std::uint64_t>(into.size(), file.size() - offset);
  std::memcpy(into.data(), &file[offset], count);
  return count;
}

std::vector<std::string> CoreImage::command() const {
  constexpr std::size_t most_arguments = 1024;
  constexpr std::size_t longest_argument = 4096;
  std::vector<std::string> words;
  while (main_stack_top_ && words.size() < most_arguments) {
    const Address argument = read_pointer(main_stack_top_ + (words.size() + 1) * word_size);
    if (!argument) break;
    const Bytes text = read_bytes(argument, longest_argument);
    words.emplace_back(text.begin(), std::ranges::find(text, 0));
  }
  if (!words.empty()) return words;
  for (std::string_view rest = trim(core_.notes().command_line); !rest.empty();)
    words.emplace_back(take_until(rest, ' '));
  // The mark of a cut also lets a URL be masked that has lost its @.
  if (!words.empty() && core_.notes().command_line.size() >= ELF_PRARGSZ - 1) words.back() += "...";
  return words;
}

std::vector<MappingUsage> CoreImage::usage() const {
  std::vector<MappingUsage> all;
  for (const Mapping& mapping : map) {
    const std::uint64_t bytes = occupied.bytes_in(mapping.range);
    all.push_back({.mapping = mapping,
                   .resident = bytes,
                   .anonymous = mapping.shared ? 0 : bytes,
                   .is_shared_memory = mapping.shared});
  }
  mark_stacks(all);
  return all;
}

}  // namespace heapspy
