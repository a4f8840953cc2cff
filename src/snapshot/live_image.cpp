#include "snapshot/live_image.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <string>

#include "attach/procfs.h"
#include "attach/remote_calls.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "scan/paused_stack.h"
#include "snapshot/shared_pages.h"
#include "snapshot/thread_stack.h"

namespace heapspy {
namespace {

// Of shared mappings, only those of plain memory may hold the process's pointers.
bool may_hold_pointers(const MappingUsage& entry) {
  const Mapping& mapping = entry.mapping;
  if (mapping.path == RemoteCalls::memory_file_path || mapping.path.starts_with("[v") ||
      entry.is_device)
    return false;
  return mapping.shared ? entry.is_shared_memory && mapping.readable : entry.anonymous > 0;
}

}  // namespace

LiveImage::LiveImage(Target& target, Hooks hooks)
    : target_(target),
      hooks_(std::move(hooks)),
      residency_(target.process.pid()),
      data_(target.modules.loaded()) {
  is_running = true;
  globals = data_.all();
}

std::size_t LiveImage::read_some(Address address, std::span<std::byte> into) const {
  hooks_.check_in();
  const std::size_t count = target_.process.read_some(address, into);
  if (count == 0 && target_.process.is_gone()) throw TargetGone();
  return count;
}

bool LiveImage::has_vanished(Address page) const {
  return is_running && !residency_.is_occupied(page);
}

std::uint64_t LiveImage::read_unmapped_shared_pages(
    const std::function<void(Address, ByteView)>& visit) const {
  std::uint64_t unread = 0;
  for (const MappingUsage& entry : shared_) {
    hooks_.check_in();
    unread += read_unmapped_pages(target_.process, entry, occupied, visit);
  }
  return unread;
}

ProcessImage::ForkSharing LiveImage::read_fork_sharing() const {
  std::vector<AddressRange> pages;
  const auto add = [&](const Residency::AnonymousPage& page) {
    if (!page.is_shared) return;
    if (pages.empty() || pages.back().end != page.address) pages.push_back({page.address});
    pages.back().end = page.address + page_size;
  };
  double shared = 0;
  double others = 0;
  for (const MappingUsage& entry : shared_since_fork_) {
    residency_.for_each_anonymous(entry.mapping.range, add, hooks_.check_in);
    // A file's pages are shared with strangers too.
    if (entry.mapping.inode != 0) continue;
    shared += static_cast<double>(entry.shared);
    others += static_cast<double>(entry.resident - std::min(entry.resident, entry.proportional));
  }
  return {RangeSet(std::move(pages)), shared > 0 ? others / shared : 0};
}

std::optional<std::uint64_t> LiveImage::sleep_mark() const {
  std::uint64_t mark = 0;
  for (const Tid tid : list_threads(target_.process.pid())) {
    hooks_.check_in();
    const auto status = TaskStatus::read(tid);
    if (!status || status->is_running()) return std::nullopt;
    mark = absl::HashOf(mark, raw(tid), status->sleeps());
  }
  return mark;
}

void LiveImage::refresh() {
  const Pid pid = target_.process.pid();
  map.clear();
  shared_.clear();
  shared_since_fork_.clear();
  std::vector<AddressRange> pages;
  for (const MappingUsage& entry : residency_.read_usage()) {
    map.push_back(entry.mapping);
    if (!may_hold_pointers(entry)) continue;
    if (entry.mapping.shared) shared_.push_back(entry);
    if (entry.shared_since_fork() > 0) shared_since_fork_.push_back(entry);
    if (entry.resident + entry.anonymous > 0)
      residency_.find_occupied(entry, pages, hooks_.check_in);
  }
  if (map.empty() || target_.process.is_gone()) throw TargetGone();
  occupied = RangeSet(std::move(pages));
  initialised_globals = data_.initialised(occupied);
  constants = data_.constants(target_.process, occupied);

  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  kernel_words.clear();
  for (const int descriptor : list_epoll_descriptors(tid)) {
    hooks_.check_in();
    std::ranges::copy(read_epoll_data(tid, descriptor), std::back_inserter(kernel_words));
  }
}

ProcessImage::Thread& LiveImage::add_thread(const StoppedThread& stopped,
                                            const Registers& registers) {
  Thread& thread =
      threads.emplace_back(Thread{.tid = stopped.tid(),
                                  .registers = stopped.vector_registers(),
                                  .thread_pointer = stopped.state().thread_pointer(),
                                  .may_be_allocating = stopped.state().may_be_allocating()});
  set_registers(thread, registers);
  return thread;
}

void LiveImage::read_stopped(std::span<const StoppedThread> stopped, const BadPlace& heap_code,
                             Address exiting, const Registers& caller) {
  is_running = false;
  refresh();
  for (const StoppedThread& each : stopped) {
    hooks_.check_in();
    const bool is_exiting = exiting && exiting == each.state().thread_pointer();
    const Registers registers = is_exiting ? caller : program_registers(each);
    Thread& thread = add_thread(each, registers);
    if (is_exiting) {
      thread.registers.assign(bytes_of(caller).begin(), bytes_of(caller).end());
      thread.sp = caller.sp();
      thread.may_be_allocating = false;
    }
    const Backtrace& trace = examine_stack(thread, registers);
    // Of a program without unwind tables, every stack would be in doubt, and the stale pointers in
    // it would get most single leaks past the gate. Few programs exit from a fiber.
    if (is_exiting && trace.depth > 0 && target_.unwinder.lacks_table(trace.frames().front()))
      thread.has_frames_below = trace.crosses_signal;
    const std::size_t depth =
        trace.crosses_signal ? trace.depth : std::min<std::size_t>(trace.depth, 1);
    allocator_is_busy |= std::ranges::any_of(trace.frames().first(depth), heap_code);
  }
}

// The outer frames change slowly enough to be read later.
void LiveImage::copy_innermost_frames(Thread& thread) const {
  constexpr std::uint64_t most = 16 << 10;
  thread.sp = thread.sp.align_down(word_size);
  Address end = thread.sp + most;
  if (const Mapping* const stack = find_mapping(map, thread.sp))
    end = std::min(end, stack->range.end);
  if (thread.thread_pointer > thread.sp) end = std::min(end, thread.thread_pointer);
  thread.stack = target_.process.read_bytes(thread.sp, end - thread.sp);
}

std::vector<Bytes> LiveImage::pause_and_copy(std::span<const AddressRange> ranges) {
  std::vector<Bytes> copies;
  hooks_.on_tracer_thread([&] {
    std::vector<Registers> registers;
    threads.clear();
    hooks_.pause([&](std::span<StoppedThread> stopped) {
      for (const StoppedThread& each : stopped)
        copy_innermost_frames(add_thread(each, registers.emplace_back(program_registers(each))));
      fault_point("scan.paused");
      for (const Deadline end(hooks_.time_to_copy);
           copies.size() < ranges.size() && !end.passed();) {
        const AddressRange range = ranges[copies.size()];
        copies.push_back(target_.process.read_bytes(range.start, range.size()));
      }
    });
    for (std::size_t index = 0; index < threads.size(); ++index)
      examine_stack(threads[index], registers[index]);
  });
  return copies;
}

const Backtrace& LiveImage::examine_stack(Thread& thread, const Registers& registers) {
  return heapspy::examine_stack(thread, registers, PausedStack(thread, target_.process),
                                target_.unwinder, *this, target_.process.main_stack_top());
}

}  // namespace heapspy
