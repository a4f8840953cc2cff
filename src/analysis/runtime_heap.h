#pragma once

#include <optional>
#include <span>

#include "analysis/frame_namer.h"
#include "report/report.h"

namespace heapspy {

// The module of the runtime that speaks for the process, and what is known of it. Either may be
// null.
const KnownModule* find_runtime_module(const Observations& observed);
const OpaqueRuntime* opaque_runtime_in(const Observations& observed);

bool is_code_of(const OpaqueRuntime& runtime, const Observations& observed, CodeLocation location);

// Tells the memory of an opaque runtime's own heap from the native memory around it.
class RuntimeHeap {
 public:
  // `frames` are those that `namer` fills.
  RuntimeHeap(const Observations& observed, FrameNamer& namer,
              const std::vector<Report::Frame>& frames);

  // If the site is part of that heap, marks it. What its objects do there is then not known, so it
  // is no longer `growing`. `stack` is empty for memory from before the attach.
  void claim(Report::Site& site, std::optional<StackId> stack);

  // After every site has been offered. Empty unless the heap has grown or, in a scan, is most of
  // the process.
  std::optional<Report::RuntimeHeap> describe(const Report::Process& process) const;

 private:
  bool is_heap(const Report::Site& site, std::span<const CodeLocation> stack);
  bool is_for_extension(std::span<const CodeLocation> stack);
  Report::Frame name(CodeLocation location);
  std::optional<Report::RuntimeHeap> describe_size(const Report::Resident& resident) const;

  const Observations& observed_;
  FrameNamer& namer_;
  const std::vector<Report::Frame>& frames_;
  const OpaqueRuntime* runtime_;

  // Resident, in the sites that it has claimed.
  double mapped_bytes_ = 0;
  double block_bytes_ = 0;
  double older_bytes_ = 0;
  double rate_ = 0;  // Of those that were growing.
};

// A runtime's records of its heap grow with that, and are no findings. The sites need their stacks.
void leave_out_bookkeeping(Report& report, const Report::Process& process);

}  // namespace heapspy
