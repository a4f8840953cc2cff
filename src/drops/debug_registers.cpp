#include "drops/debug_registers.h"

#include <fmt/format.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "attach/procfs.h"
#include "base/error.h"
#include "base/text.h"

namespace heapspy {
namespace {

perf_event_attr plain_attributes() {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.disabled = attributes.exclude_kernel = attributes.exclude_hv = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

Descriptor open_event(perf_event_attr attributes, Tid thread) {
  return Descriptor(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, raw(thread), -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

// PERF_EVENT_IOC_REFRESH sets the cap. A second one on a spent event would have it trap without
// limit, so each event is used once.
Descriptor open_breakpoint(const DebugRegisters::Request& request, Tid thread, int ring) {
  perf_event_attr attributes = plain_attributes();
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.bp_type = request.watched_bytes != 0 ? HW_BREAKPOINT_W : HW_BREAKPOINT_X;
  attributes.bp_addr = request.address.value();
  attributes.bp_len = request.watched_bytes != 0 ? request.watched_bytes : sizeof(long);
  attributes.sample_period = 1;
  attributes.sample_type =
      PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = sampled_register_mask();
  attributes.sample_stack_user = request.stack_bytes;
  Descriptor event = open_event(attributes, thread);
  if (event && (ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring) != 0 ||
                ioctl(event.get(), PERF_EVENT_IOC_REFRESH, std::max(request.most_hits, 1U)) != 0))
    return {};
  return event;
}

// A sample is the header, the time, the address, the registers' ABI, the registers, the stack's
// size, the stack, and how much of that is real.
std::optional<BreakpointHit> parse_sample(std::span<const std::uint64_t> words) {
  const auto registers = static_cast<std::size_t>(std::popcount(sampled_register_mask()));
  constexpr std::size_t first_register = 4;
  const std::size_t first_of_stack = first_register + registers + 1;
  if (words.size() < first_of_stack || words[3] != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  BreakpointHit hit{read_sampled_registers(words.subspan(first_register, registers))};
  hit.time = std::chrono::nanoseconds(words[1]);
  hit.address = Address(words[2]);
  if (words.size() > first_of_stack) {
    const auto stack = words.subspan(first_of_stack, words.size() - first_of_stack - 1);
    hit.stack.resize(std::min<std::size_t>(stack.size_bytes(), words.back()));
    std::ranges::copy_n(reinterpret_cast<const std::uint8_t*>(stack.data()), std::ssize(hit.stack),
                        hit.stack.begin());
  }
  return hit;
}

[[gnu::noinline]] void do_nothing() {
  asm volatile("");
}

}  // namespace

// One thread's hits. An event that counts nothing owns the ring, so that breakpoints can come and
// go. The kernel does not copy the mapping into a fork.
class DebugRegisters::Ring {
 public:
  // Null on failure, with errno set.
  static std::unique_ptr<Ring> open(Tid thread) {
    perf_event_attr attributes = plain_attributes();
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    Descriptor owner = open_event(attributes, thread);
    void* const mapping = owner ? mmap(nullptr, page_size + capacity, PROT_READ | PROT_WRITE,
                                       MAP_SHARED, owner.get(), 0)
                                : MAP_FAILED;
    return mapping != MAP_FAILED ? std::make_unique<Ring>(std::move(owner), mapping) : nullptr;
  }

  Ring(Descriptor owner, void* mapping)
      : owner_(std::move(owner)), header_(static_cast<perf_event_mmap_page*>(mapping)) {}
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { munmap(header_, page_size + capacity); }

  int descriptor() const { return owner_.get(); }

  std::vector<BreakpointHit> take_hits() {
    constexpr std::size_t word = sizeof(std::uint64_t);
    const std::span data(reinterpret_cast<const std::uint64_t*>(header_) + page_size / word,
                         capacity / word);
    const std::uint64_t head = __atomic_load_n(&header_->data_head, __ATOMIC_ACQUIRE);
    std::vector<BreakpointHit> hits;
    for (std::uint64_t tail = header_->data_tail; tail < head;) {
      const auto record = std::bit_cast<perf_event_header>(data[tail / word % data.size()]);
      std::vector<std::uint64_t> words(std::max<std::size_t>(record.size / word, 1));
      for (std::uint64_t& each : words)
        each = data[std::exchange(tail, tail + word) / word % data.size()];
      if (record.type != PERF_RECORD_SAMPLE) continue;
      if (auto hit = parse_sample(words)) hits.push_back(std::move(*hit));
    }
    __atomic_store_n(&header_->data_tail, head, __ATOMIC_RELEASE);
    return hits;
  }

 private:
  static constexpr std::size_t capacity = 128 << 10;

  Descriptor owner_;
  perf_event_mmap_page* header_;
};

DebugRegisters::DebugRegisters(Pid pid, const Stopwatch& clock) : pid_(pid), clock_(clock) {
  if (sampled_register_mask() == 0) {
    obstacle_ = "heapspy has hardware breakpoints only on x86-64";
    return;
  }
  measure_hit();
  for (const Tid thread : list_threads(pid_)) activity_[thread] = ThreadActivity::read(thread);
  chosen_at_ = now();
}

DebugRegisters::~DebugRegisters() {
  disarm_all();
}

void DebugRegisters::note_obstacle(int error) {
  if (error != EACCES && error != EPERM) {
    obstacle_ = "perf_event_open failed: " + errno_text(error);
    return;
  }
  obstacle_ = fmt::format(
      "perf events are not allowed, by kernel.perf_event_paranoid ({}) or a container's filter",
      trim(read_file("/proc/sys/kernel/perf_event_paranoid").value_or("unknown")));
}

// A hit takes 4 microseconds on one machine and 50 on another, so heapspy tries some on itself.
void DebugRegisters::measure_hit() {
  constexpr std::uint32_t tries = 9;
  const Tid self{};
  const auto ring = Ring::open(self);
  const Request request{Address(reinterpret_cast<std::uintptr_t>(&do_nothing)), 0, tries, 512};
  const Descriptor event = ring ? open_breakpoint(request, self, ring->descriptor()) : Descriptor();
  if (!ring || !event) return note_obstacle(errno);
  std::array<Seconds, tries> times{};
  for (Seconds& time : times) {
    const Stopwatch watch;
    do_nothing();
    time = watch.elapsed();
  }
  std::ranges::sort(times);
  cost_of_hit_ = times[tries / 2];
  if (ring->take_hits().empty()) obstacle_ = "this machine's hardware breakpoints do not fire";
}

void DebugRegisters::choose_threads() {
  constexpr std::size_t most_threads = 32;
  disarm_all();
  if (!obstacle_.empty()) return;
  const Seconds period = now() - std::exchange(chosen_at_, now());
  std::multimap<Seconds, std::pair<Tid, std::uint64_t>, std::greater<>> busiest;
  std::map<Tid, ThreadActivity> activity;
  for (const Tid thread : list_threads(pid_)) {
    const ThreadActivity& latest = activity[thread] = ThreadActivity::read(thread);
    const ThreadActivity& before = activity_[thread];
    busiest.insert({latest.run_time - before.run_time, {thread, latest.turns - before.turns}});
  }
  activity_ = std::move(activity);
  load_ = switches_per_second_ = busy_threads_ = 0;
  std::map<Tid, std::unique_ptr<Ring>> rings;
  int error = 0;
  covers_all_ = true;
  for (const auto& [time, counted] : busiest) {
    const auto [thread, turns] = counted;
    std::unique_ptr<Ring> ring = rings.size() == most_threads ? nullptr
                                 : covers(thread)             ? std::move(rings_[thread])
                                                              : Ring::open(thread);
    if (ring) {
      rings[thread] = std::move(ring);
      busy_threads_ += time > Seconds::zero() ? 1 : 0;
      load_ += time / period;
      switches_per_second_ += static_cast<double>(turns) / period.count();
      continue;
    }
    covers_all_ &= time == Seconds::zero();
    if (errno != ESRCH) error = errno;
  }
  rings_ = std::move(rings);
  if (rings_.empty() && error != 0) note_obstacle(error);
}

// A thread's debug registers are loaded each time that it gets a processor. One takes about a
// twelfth as long as a hit does.
void DebugRegisters::charge_for_switches() {
  const Seconds time = now() - std::exchange(charged_until_, now());
  cost_ +=
      time.count() * switches_per_second_ * static_cast<double>(armed_.size()) * cost_of_hit_ / 12;
}

bool DebugRegisters::arm(const Request& request) {
  if (armed_.size() >= most_armed || armed_.contains(request.address)) return false;
  Armed armed{.most_hits = request.most_hits};
  for (const auto& [thread, ring] : rings_) {
    Descriptor event = open_breakpoint(request, thread, ring->descriptor());
    if (!event && errno != ESRCH) return false;
    if (event) armed.events.push_back(std::move(event));
  }
  // A thread that is running is interrupted to set its register, and again to clear it.
  cost_ += 2 * cost_of_hit_ * load_;
  charge_for_switches();
  armed_[request.address] = std::move(armed);
  return true;
}

std::optional<Seconds> DebugRegisters::spent_at(Address address) const {
  const auto found = armed_.find(address);
  return found != armed_.end() ? found->second.spent_at : std::nullopt;
}

// Closing is not enough while a fork of heapspy has the descriptor too.
void DebugRegisters::disarm(Address address) {
  charge_for_switches();
  const auto entry = armed_.extract(address);
  if (!entry) return;
  for (const Descriptor& event : entry.mapped().events)
    ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
}

void DebugRegisters::disarm_all() {
  while (!armed_.empty()) disarm(armed_.begin()->first);
}

void DebugRegisters::leave_threads() {
  disarm_all();
  rings_.clear();
}

std::vector<BreakpointHit> DebugRegisters::take_hits() {
  const Seconds origin = Clock::now().time_since_epoch() - clock_.elapsed();
  charge_for_switches();
  std::vector<BreakpointHit> all;
  for (const auto& [thread, ring] : rings_) {
    for (BreakpointHit& hit : ring->take_hits()) {
      hit.thread = thread;
      hit.time -= origin;
      // Copying 8 KiB of stack doubles the cost.
      cost_ += cost_of_hit_ * (1 + static_cast<double>(hit.stack.size()) / 8192);
      if (const auto found = armed_.find(hit.address); found != armed_.end()) {
        Armed& armed = found->second;
        if (++armed.hits[thread] == armed.most_hits)
          armed.spent_at = std::min(armed.spent_at.value_or(hit.time), hit.time);
      }
      all.push_back(std::move(hit));
    }
  }
  std::ranges::stable_sort(all, {}, &BreakpointHit::time);
  return all;
}

}  // namespace heapspy
