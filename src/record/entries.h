#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "record/observations.h"

namespace heapspy {

// What a recording's chunks carry. docs/recording.proto describes the same for other programs.
// Positions here are numbers in the format, so new entries and fields go at the end.

// Microseconds since the last step. Events happen at the sum of all steps since the checkpoint.
enum class TimeStep : std::int64_t {};

// All that is known so far follows, so a reader can start here.
struct CheckpointBegan {
  WatchTerms terms;
  std::uint64_t event_count = 0;
};

struct CheckpointEnded {
  std::optional<MemoryUsage> first_size;
  MemoryUsage last_size;
  std::uint64_t most_grown = 0;
  History::State anonymous;
  History::State address_space;
  Seconds time{};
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

// The frequent ones come first, where their tags take one byte.
using Entry =
    std::variant<TimeStep, Allocated, AllocationFailed, Freed, ResizeBegan, ResizeEnded,
                 FreesMissed, ReferenceChanged, Collected, ObjectsAbandoned, Thinned, SizeChanged,
                 StackTree::Node, PlacedBlock, WatchStatus, CheckpointBegan, CheckpointEnded,
                 SiteSoFar, CollectorSoFar, KnownModule, HookedFunction, ScriptFrames::Function,
                 ScriptFrames::Frame, ScriptFunctionName, UnloadedModules, WatchNotes, WatchEnded>;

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
