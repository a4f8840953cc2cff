#pragma once

// The memory that heapspy shares with the stub, and the stub's stack frame.
//
//   hooked function --jmp--> island: fast path, displaced code, slow path   (one near each module)
//                               |
//                            Region: header page | private page | Shared | calls in flight
//
// Islands and the region are mappings of a memory file, but for the private page, which the kernel
// zeroes in a forked child. The child gets a copy of the calls in flight, as it does of the stacks
// that they are on. The target can write to all of Shared, so heapspy trusts none of it.

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/stack_switch.h"
#include "base/thread_shape.h"
#include "probe/stub/curfew.h"
#include "probe/stub/focus.h"
#include "probe/stub/known_stacks.h"
#include "probe/stub/signature.h"
#include "probe/stub/swaps.h"
#include "probe_arch/stub_sizes.h"

namespace heapspy::stub {

// Each side sets its flag with `replace` and then loads the other's, so acquiring is not enough.
template <typename Word>
Word load(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
}
template <typename Word, typename Value>
void store(Word& word, Value value) {
  __atomic_store_n(&word, static_cast<Word>(value), __ATOMIC_RELEASE);
}
template <typename Word>
bool replace(Word& word, Word expected, Word desired) {
  return __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST);
}
template <typename Word, typename Value>
Word add(Word& word, Value amount) {
  return __atomic_fetch_add(&word, static_cast<Word>(amount), __ATOMIC_SEQ_CST);
}

inline constexpr std::size_t cache_line = 64;
// The smallest. What is mapped comes in units of `largest_page`.
inline constexpr std::size_t page = 4096;

// Starts every island and region. It is all that `heapspy clean` has to go by, perhaps in a later
// release, so its layout is fixed.
struct Header {
  static constexpr std::uint64_t region_magic = 0x5279707370616568;  // "heapspyR"
  static constexpr std::uint64_t island_magic = 0x4979707370616568;  // "heapspyI"
  // An island with Swaps after its header. A release that does not know this leaves it mapped.
  static constexpr std::uint64_t swap_island_magic = 0x5379707370616568;  // "heapspyS"

  struct Patch {
    std::uint64_t address;
    std::array<std::uint8_t, 7> original;
    std::uint8_t length;
  };

  std::uint64_t magic;
  std::uint64_t size;
  // A region's. A robust futex: it holds heapspy's thread id, and the kernel marks it at its death.
  std::uint32_t owner;
  // An island's.
  std::uint32_t patch_count;
  std::array<Patch, 128> patches;
};

inline constexpr std::uint32_t owner_id_mask = 0x3fffffff;

// Fixed, like the header.
struct Private {
  std::uint8_t armed;        // The stub is dormant without it.
  std::uint8_t claimed;      // This is the process that the owner attached to, not a child of it.
  std::uint8_t is_original;  // The same, but no release clears it at the detach.
  std::uint8_t lacks_clock;  // The stub has disarmed itself, since it may no longer read the time.
};

enum class Mode : std::uint8_t { budget, fixed_interval, exact };

struct Settings {
  Mode mode;
  bool wants_free_stacks;
  bool wants_failures;
  std::uint64_t fixed_interval;
  std::uint64_t seed;
  std::uint64_t ticks_per_microsecond;
  std::uint64_t longest_wait;  // In ticks.
  std::uint64_t longest_wait_for_sample;
  // A tick spent on sampling is paid off after this many, and this much debt empties the budget.
  std::uint64_t repayment;
  std::uint64_t credit;
  std::uint32_t quota;  // Samples for each context in each round.
  bool is_busy;         // Not every allocation can be recorded.
  // While the process grows quickly, a context whose level is not above this stays so. Otherwise 0.
  std::uint8_t surge_level;

  // The code of language runtimes. Under the budget, a sample from under one takes a copy of its
  // threads along. Otherwise it waits while they are read.
  std::uint64_t runtime_start;
  std::uint64_t runtime_size;
  ThreadShape thread_shape;
  // Code may die before a copy of its frame is read. With this, its first sample waits.
  bool waits_for_new_code;
  bool frees_by_resizing;  // As Lua does, which also allocates that way.

  // For process_vm_readv on itself. It is 0 unless that call is known to be allowed.
  std::uint32_t own_pid;
  std::uint64_t main_stack_top;
  std::uint64_t main_thread_pointer;
  std::uint8_t frame_pointer_index;  // Among the callee-saved registers.
};

// A countdown is one word: the bytes left, above a byte that says how they were drawn.
struct Countdown {
  static constexpr int bytes_shift = 8;
  static constexpr std::uint64_t drawn = 0x80;
  static constexpr std::uint64_t level_mask = 0x3f;
};

// The countdowns of the threads whose thread pointers hash alike, one for each calling context.
struct Lane {
  static constexpr int context_bits = 12;
  static constexpr std::size_t contexts = 1U << context_bits;
  static constexpr std::uint16_t favoured = 0x8000;

  static_assert(contexts == Curfew{}.contexts.size());

  alignas(cache_line) std::uint64_t
      calls;  // That have come to a countdown. Threads that share the lane may miss some.
  alignas(cache_line) std::uint64_t random;
  std::uint64_t ticks_spent;
  std::uint64_t ticks_of_floor;  // For trips that no budget can spare. Not in `ticks_spent`.
  std::uint32_t untimed_trips;
  alignas(cache_line) std::array<std::uint64_t, contexts> countdowns;
  std::array<std::uint16_t, contexts> samples;    // In this round, with the `favoured` bit.
  std::array<std::uint8_t, contexts> focus_tags;  // Focus::tag, where a call has matched the focus.
};

inline constexpr int lane_bits = 7;
inline constexpr std::uint32_t lane_multiplier = 0x61c88647;
constexpr std::uint32_t lane_of(std::uint64_t thread_pointer) {
  return static_cast<std::uint32_t>(thread_pointer) * lane_multiplier >> (32 - lane_bits);
}

// For the return address of an allocation, modulo this: the address, xor the distance up the stack
// to its function's own return address. That tells apart the callers of a wrapper like xmalloc.
// The fast path reads that word only if it is in the stack pointer's page.
inline constexpr std::size_t caller_slots = 4096;

// Under a runtime, one native context serves every line of the script. So the fast path also takes
// in a word that tells the lines apart, once heapspy has said where it is and which values it has.
struct Positions {
  static constexpr std::uint32_t multiplier = 0x61c88647;
  static constexpr int value_bits = 10;
  static constexpr int ration_bits = 5;  // In a busy context, one sample in 32 is a full one.
  static constexpr std::size_t place_slots = 4096;
  static constexpr int place_shift = 38;
  // A place counts words: the callee-saved registers, a gap, and then the caller's stack.
  static constexpr std::uint64_t first_stack_word = 11;
  static constexpr std::uint64_t place_count = 256;

  static constexpr std::uint64_t key_of(std::uint64_t caller_sp, std::uint64_t return_address) {
    return caller_sp << 17 | (return_address & 0xfff) << 8;
  }
  static constexpr std::size_t slot_of_key(std::uint64_t key) {
    return (key * multiplier >> place_shift) % place_slots;
  }
  static constexpr std::size_t slot_of_line(std::uint64_t line) {
    return slot_of_key(line ^ line << 24);
  }
  static constexpr std::size_t slot_of_value(std::uint64_t value) {
    return static_cast<std::uint32_t>(value) * multiplier >> (32 - value_bits);
  }

  std::array<std::uint64_t, place_slots> places;  // Each is a key, plus a place.
  std::array<std::uint64_t, 1U << value_bits> values;
  // Each is a key xor a value, for which heapspy knows the frames up to the script's line. Copying
  // the rest costs as much as 50 samples without it, so on a busy line most samples are brief.
  std::array<std::uint64_t, place_slots> lines;
  std::uint8_t has_lines;
};

// Where a runtime's threads are, for the calls with one return address and stack height, beyond
// the registers: up to four words of the native stack, counted from 1.
struct ThreadPlaces {
  static constexpr std::size_t slots = 4096;
  static constexpr std::uint64_t unknown = ~0ULL;  // The next sample has to wait.
  static constexpr std::uint64_t none = ~1ULL;     // No script is running.

  static constexpr std::size_t slot_of(std::uint64_t return_address, std::uint32_t stack_size) {
    return (return_address * 31 + stack_size / 8) % (slots - 3);
  }
};

// For each native thread, the last of a runtime's roster that it was seen to run.
struct ListedThreads {
  static constexpr int slot_bits = 10;
  static constexpr int most_steps = 4096;

  static constexpr std::size_t slot_of(std::uint64_t thread_pointer) {
    return static_cast<std::uint32_t>(thread_pointer >> 8) * lane_multiplier >> (32 - slot_bits);
  }
};

// The code objects of a runtime for which a sample has waited, until they are freed.
struct SeenCode {
  static constexpr std::uint64_t unread = 1;  // Set in an address until heapspy has read the code.

  // Two busy functions that pushed each other out would have their thread wait at every sample.
  using Set = std::array<std::uint64_t, 4>;
  std::array<Set, 4096> sets;

  Set& set_of(std::uint64_t code) { return sets[code * 0x9e3779b97f4a7c15 >> 52]; }
  std::uint64_t* find(std::uint64_t code) {
    for (std::uint64_t& slot : set_of(code)) {
      if ((load(slot) & ~unread) == code) return &slot;
    }
    return nullptr;
  }
  // In a full set, `chance` picks the one that makes way.
  void add(std::uint64_t code, std::uint64_t chance) {
    Set& set = set_of(code);
    std::uint64_t* place = &set[chance % set.size()];
    for (std::uint64_t& slot : set) {
      if (load(slot) == 0) place = &slot;
    }
    store(*place, code | unread);
  }
  // Two threads may have added it at once.
  void remove(std::uint64_t code) {
    for (std::uint64_t& slot : set_of(code)) {
      if ((load(slot) & ~unread) == code) store(slot, 0);
    }
  }
};

// Copies of a runtime's state follow the stack's, each after one of these.
struct StatePiece {
  static constexpr std::uint32_t capacity = 20 << 10;

  std::uint64_t address;
  std::uint64_t size;
};

// The chance that a sample had: that of its interval, and one in 2^thinning.
struct Odds {
  std::uint8_t level;
  std::uint8_t thinning;
};

struct Record {
  enum class Kind : std::uint8_t {
    allocated,
    freed,
    resize_began,
    resize_released,
    resize_failed,
    code_changed,
    exiting,
    referenced,
    allocated_with_state,
    allocated_briefly,  // `other` is one of Positions::lines.
    followed,           // A block of the focus has been made. There is no stack.
    examined,           // A block is being freed, and its words follow the top of the stack.
  };
  // The low bits of `state`. The rest counts laps of the ring.
  enum Phase : std::uint8_t { vacant, ready, waiting, gave_up };

  alignas(cache_line) std::uint32_t state;
  Kind kind;
  std::uint8_t hook;
  Odds odds;
  std::uint16_t context : 15;
  bool is_rationed : 1;  // Its thinning includes Positions::ration_bits.
  std::uint16_t state_size;
  std::uint32_t stack_offset;
  std::uint32_t stack_size;   // With the state that follows it.
  std::uint32_t known_stack;  // In place of a copy. See KnownStacks.
  std::uint64_t ticks;
  std::uint64_t thread_pointer;
  std::uint64_t address;
  std::uint64_t size;   // Or a GObject's count.
  std::uint64_t other;  // The block that was resized, or a GObject's class.
  // Most records do without the rest, and so pass only one cache line between the processors.
  alignas(cache_line) std::uint64_t sp;  // Of the caller, and where the copy of the stack starts.
  std::uint64_t return_address;
  std::array<std::uint64_t, callee_saved_count> callee_saved;
};

// Records and stack copies, in two rings that one compare-and-swap reserves together.
struct Queue {
  static constexpr std::uint32_t capacity = 8192;
  static constexpr std::uint32_t stack_capacity = 2U << 20;
  static constexpr std::uint32_t longest_copy = 256U << 10;

  struct Position {
    std::uint32_t index;
    std::uint32_t offset;

    static constexpr Position unpack(std::uint64_t word) {
      return {static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32)};
    }
    constexpr std::uint64_t pack() const { return std::uint64_t{offset} << 32 | index; }
  };

  static constexpr std::uint32_t state_of(std::uint32_t index, Record::Phase phase) {
    return index / capacity << 2 | phase;
  }

  alignas(cache_line) std::uint64_t head;
  alignas(cache_line) std::uint64_t tail;
  std::uint32_t reader_asleep;   // A futex.
  std::uint32_t writers_asleep;  // Another: they wait for room.
  std::uint32_t progress;        // Changes while heapspy takes records, even when the tail cannot.
  std::uint32_t reader_late;     // After one missed deadline nobody waits, until heapspy clears it.
  alignas(cache_line) std::uint64_t dropped_others;
  std::uint64_t dropped_frees;
  std::array<Record, capacity> records;
  std::array<std::uint8_t, stack_capacity> stacks;
};

// The bytes from a stack pointer to where its stack most likely ends.
inline std::uint64_t stack_size(const Settings& settings, std::uint64_t sp, std::uint64_t thread) {
  const std::uint64_t size = settings.main_stack_top - sp;
  // The C library puts a thread's control block at the top of its stack.
  return size > Queue::longest_copy && thread != settings.main_thread_pointer ? thread - sp : size;
}

// The addresses of live sampled blocks. A free looks at one counter, and then at one bucket.
struct TrackedBlocks {
  static constexpr std::uint32_t counter_count = 1U << 20;
  static constexpr std::uint32_t bucket_count = 1U << 14;
  // In a counter: a bucket has overflowed, so report every such free.
  static constexpr std::uint8_t report_all = 0x80;
  // In a counter: the search for drops wants to know of pointers to the block.
  static constexpr std::uint8_t followed = 0x40;

  // Neighbouring blocks get neighbouring counters. The high bits keep the starts of arenas well
  // apart, since that is where each thread's busiest blocks are.
  static constexpr int fold = 8;
  static constexpr std::uint32_t counter_of(std::uint64_t address) {
    return (address ^ address >> fold) >> 4 & (counter_count - 1);
  }

  // Most numbers are no addresses in the heap, which this tells without a cache miss.
  static constexpr std::size_t region_count = 4096;
  static constexpr std::size_t region_of(std::uint64_t address) {
    return (address >> 24) * 0x9e3779b97f4a7c15 >> 52;
  }

  std::uint8_t has_all;                                     // As if every counter had `report_all`.
  std::array<std::uint8_t, region_count> has_had_followed;  // By region.
  std::array<std::uint8_t, counter_count> counters;
  std::array<std::array<std::uint64_t, 16>, bucket_count> buckets;
};

// Reference counts are sampled by object, so that each history is whole. When the budget runs out,
// the stub gives up on the object at hand, which is most likely a busy one.
struct FollowedObjects {
  enum State : std::uint8_t { followed, given_up, newborn };

  std::array<std::uint8_t, TrackedBlocks::counter_count> states;  // By TrackedBlocks::counter_of.
  std::uint8_t has_given_up;    // On any, even before its first event.
  std::uint8_t has_missed_put;  // On an object that is not known, so it has given up on all.
};

// The stub makes system calls only while `tried` has caught up with `begun`.
struct Confinement {
  // How often the process has begun to restrict itself, and how often it has finished.
  std::uint32_t begun;
  std::uint32_t ended;
  std::uint32_t tried;            // What `begun` was when heapspy last found the calls allowed.
  std::uint32_t calls_under_way;  // Not 0 after a death in one of the stub's system calls.
  std::uint8_t awaits_filter;
};

inline bool may_call_kernel(const Confinement& confinement) {
  return load(confinement.begun) == load(confinement.tried);
}

struct Shared {
  Settings settings;
  alignas(cache_line) std::uint64_t debt_until;  // In ticks.
  std::uint64_t ticks_charged;
  Confinement confinement;
  std::uint32_t children;  // That the process has started.
  alignas(cache_line) std::uint32_t lanes_started;
  std::array<std::uint8_t, 1U << lane_bits> lane_in_use;
  alignas(page) std::array<std::uint64_t, caller_slots> callers;
  Positions positions;
  std::array<std::uint64_t, ThreadPlaces::slots> thread_places;
  std::array<std::uint64_t, 1U << ListedThreads::slot_bits> listed_threads;
  SeenCode seen_code;
  StackSwitch stack_switch;
  // An object's block has just been allocated, so the next birth is not that of a recycled one.
  alignas(cache_line) std::uint8_t has_new_block;
  Focus focus;
  Curfew curfew;
  Queue queue;
  alignas(page) TrackedBlocks tracked;
  alignas(page) std::array<Lane, 1U << lane_bits> lanes;
  alignas(page) FollowedObjects objects;
  alignas(page) KnownStacks known_stacks;
};

// The calls that have a frame of the stub on some stack, for each lane. A fiber can be parked in
// one, on a stack that no thread is on.
struct alignas(cache_line) InFlight {
  std::uint64_t calls;
  // The thread that last called a stand-in, until that returns. It may call the very function that
  // it stands in for.
  std::uint64_t standing_in;
};

struct Region {
  Header header;
  std::array<std::uint8_t, largest_page - sizeof(Header)> rest_of_header_page;
  Private own;
  std::array<std::uint8_t, largest_page - sizeof(Private)> rest_of_private_page;
  Shared shared;
  alignas(largest_page) std::array<InFlight, 1U << lane_bits> in_flight;
};

inline constexpr std::size_t region_size = sizeof(Region);

// The slow path's stack frame. It ends where the hooked function's caller has its stack pointer.
struct Call {
  // A private function may have arguments on the stack. It finds copies here.
  using StackArguments = std::array<std::uint64_t, 4>;
  StackArguments stack_arguments;
  // Saved by the fast path.
  Arguments arguments;
  std::array<std::uint64_t, callee_saved_count> callee_saved;
  std::uint64_t* countdown;  // Null unless one ran out.
  std::uint64_t countdown_seen;
  std::uint64_t island;
  std::uint64_t result;
  // Constants of the hook, which the fast path stores word by word.
  struct Hook {
    alignas(8) Signature signature;
    std::uint8_t index;

    std::array<std::uint64_t, 2> words() const {
      std::array<std::uint64_t, 2> all{};
      __builtin_memcpy(all.data(), this, offsetof(Hook, index) + sizeof index);
      return all;
    }
  } hook;
  // Kept by the slow path while the real function runs.
  InFlight* in_flight;
  bool sampled;
  bool followed;
  bool resizing;
  bool stands_in;
  Odds odds;
  std::uint16_t context;

  alignas(16) std::array<std::uint64_t, scratch_count> scratch;

  std::uint64_t return_address;
};

}  // namespace heapspy::stub
