#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ledger/observations.h"

namespace heapspy {

// What a recording's chunks carry. docs/recording.proto describes the same for other programs.

// Microseconds since the last step. Events happen at the sum of all steps since the checkpoint.
enum class TimeStep : std::int64_t {};

// All that is known so far follows, so a reader can start here.
struct CheckpointBegan {
  WatchConfig config;
  std::uint64_t event_count = 0;
};

struct CheckpointEnded {
  std::optional<MemoryUsage> first_size;
  MemoryUsage last_size;
  std::uint64_t most_grown = 0;
  History::State anonymous;
  History::State address_space;
  Seconds time{};
  std::optional<PeakLog::Peak> peak;
};

struct SiteSoFar {
  StackId stack{};
  bool is_mapping = false;
  Tally allocated;
  double unknown_bytes = 0;
  History::State history;
  Seconds first_seen{};
  Address collector;
  std::uint32_t collector_changes = 0;
  std::uint64_t smallest = 0;
  std::uint64_t largest = 0;
};

struct CollectorSoFar {
  Address collector;
  Seconds horizon{};
  std::uint64_t count = 0;
};

struct ScriptFunctionName {
  std::uint32_t function = 0;
  std::string name;
};

struct UnloadedModules {
  std::vector<ModuleId> modules;
};

struct WatchEnded {};

// The numbers are those of the format: one is never changed, or used again.
template <std::uint32_t Number, typename Kind>
struct Numbered {
  static constexpr std::uint32_t number = Number;
  using Type = Kind;
};

template <typename... Rows>
struct EntryTable {
  using Variant = std::variant<typename Rows::Type...>;
  static constexpr std::array numbers = {Rows::number...};
};

// The frequent ones are below 16, where a tag takes one byte.
using Entries =
    EntryTable<Numbered<1, TimeStep>, Numbered<2, Allocated>, Numbered<3, AllocationFailed>,
               Numbered<4, Freed>, Numbered<5, ResizeBegan>, Numbered<6, ResizeEnded>,
               Numbered<7, FreesMissed>, Numbered<8, ReferenceChanged>, Numbered<9, Collected>,
               Numbered<10, ObjectsAbandoned>, Numbered<11, Thinned>, Numbered<12, SizeChanged>,
               Numbered<13, StackTree::Node>, Numbered<14, PlacedBlock>, Numbered<15, WatchStatus>,
               Numbered<16, CheckpointBegan>, Numbered<17, CheckpointEnded>,
               Numbered<18, SiteSoFar>, Numbered<19, CollectorSoFar>, Numbered<20, KnownModule>,
               Numbered<21, HookedFunction>, Numbered<22, ScriptFrames::Function>,
               Numbered<23, ScriptFrames::Frame>, Numbered<24, ScriptFunctionName>,
               Numbered<25, UnloadedModules>, Numbered<26, WatchNotes>, Numbered<27, WatchEnded>>;
using Entry = Entries::Variant;

// Bytes that no heapspy would have written.
class BadEntry : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr std::size_t largest_entry = 64 << 20;

void append_entry(std::string& bytes, const Entry& entry);

// Removes the first entry from `bytes`. Empty if it is not all there yet. Throws a BadEntry.
std::optional<Entry> take_entry(std::string_view& bytes);

}  // namespace heapspy
