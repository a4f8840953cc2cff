#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "attach/seccomp.h"
#include "base/error.h"

namespace heapspy {

// What heapspy has a process make system calls for.
enum class CallPurpose : std::uint8_t {
  removing,
  installing,
  waiting,  // The stub, for heapspy.
  copying_stacks,
  resuming_sleeps,  // The kernel, after a stop.
};

// Finds evidence that a process is allowed the calls, before it is made to run any. Each set of
// filters is tried out once.
class CallPermission {
 public:
  explicit CallPermission(Pid pid) : pid_(pid) {}

  // The names of the calls.
  static std::vector<std::string_view> calls();

  // The user vouches for the filters that the process has now, if they cannot be read.
  void trust_filters();
  void trust_as(const CallPermission& parent) { trusted_count_ = parent.trusted_count_; }
  bool has_filters() const;

  // Does what it can before a pause, to keep that short.
  void survey();
  // True if any thread has gained a filter since then.
  bool has_new_filter() const;

  // Why the calls are not known to be safe, if they are not. It takes all the threads, stopped
  // after a survey, and the one that is to be borrowed.
  std::optional<TargetError> refusal(CallPurpose purpose, std::span<const StoppedThread> threads,
                                     Tid borrowed);
  // For one thread, with no survey.
  bool allows(CallPurpose purpose, const StoppedThread& thread);

 private:
  bool is_shared(std::uint64_t count);
  std::optional<bool> outcome(const FilterChain& chain, std::size_t rehearsal);
  std::optional<TargetError> filters_refusal(CallPurpose purpose, const StoppedThread& thread,
                                             std::uint64_t count);

  Pid pid_;
  std::optional<std::uint64_t> trusted_count_;
  bool is_frozen_ = false;
  std::map<Tid, std::optional<std::uint64_t>> counts_;
  std::map<std::uint64_t, bool> is_shared_;  // By count.
  // heapspy's own filters are the empty chain.
  std::map<FilterChain, std::map<std::size_t, bool>> outcomes_;  // By rehearsal.
};

}  // namespace heapspy
