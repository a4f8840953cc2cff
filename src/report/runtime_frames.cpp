#include "report/runtime_frames.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "report/blame.h"

namespace heapspy {
namespace {

// Positions in a stack. Those that it lacks are at its end.
struct Layers {
  std::size_t caller;     // The first frame outside the C library and the allocator.
  std::size_t extension;  // The first that is not the runtime's, if it is near enough to that.
  std::size_t end;        // The runtime's call of the extension, or else of its own function.
};

Layers layers_of(const Report& report, const Report::Process& process, const Report::Site& site) {
  const auto find = [&](std::size_t from, std::size_t to, const auto& is_wanted) {
    while (from < to && !is_wanted(report.frames[site.stack[from]])) ++from;
    return std::min(from, to);
  };
  const auto is_opaque = [&](const Report::Frame& frame) {
    return is_opaque_frame(process, frame);
  };
  const std::size_t size = site.stack.size();
  const std::size_t caller = find(1, size, std::not_fn(is_in_runtime));
  const std::size_t generated = find(caller + 1, size, [&](const Report::Frame& frame) {
    return is_opaque(frame) && !frame.module;
  });
  const std::size_t extension = find(caller, generated, [&](const Report::Frame& frame) {
    return !is_opaque(frame) && !is_in_runtime(frame);
  });
  const auto calls =
      std::count_if(site.stack.begin() + static_cast<std::ptrdiff_t>(caller),
                    site.stack.begin() + static_cast<std::ptrdiff_t>(extension),
                    [&](std::uint32_t index) { return !report.frames[index].inlined; });
  if (extension == generated || std::cmp_greater(calls, longest_detour))
    return {caller, size, generated};
  return {caller, extension, find(extension, generated, is_opaque)};
}

}  // namespace

const OpaqueRuntime* opaque_runtime_of(const Report::Process& process) {
  return process.runtime ? find_opaque_runtime(*process.runtime) : nullptr;
}

const Report::Process* process_of(const Report& report, const Report::Site& site) {
  return site.process && *site.process < report.processes.size() ? &report.processes[*site.process]
                                                                 : nullptr;
}

bool is_opaque_frame(const Report::Process& process, const Report::Frame& frame) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  return runtime != nullptr && !runtime->shares_module() && !frame.language &&
         (!frame.module || frame.module == process.runtime_module);
}

bool is_runtimes_own(const Report& report, const Report::Site& site) {
  const Report::Process* const process = process_of(report, site);
  if (process == nullptr || opaque_runtime_of(*process) == nullptr) return false;
  const Layers layers = layers_of(report, *process, site);
  return layers.caller < site.stack.size() && layers.extension == site.stack.size() &&
         is_opaque_frame(*process, report.frames[site.stack[layers.caller]]);
}

std::size_t native_depth(const Report& report, const Report::Site& site) {
  const Report::Process* const process = process_of(report, site);
  return process == nullptr || opaque_runtime_of(*process) == nullptr
             ? site.stack.size()
             : layers_of(report, *process, site).end;
}

std::size_t blame_native_frame(const Report& report, const Report::Site& site, std::size_t blamed) {
  const std::size_t depth = native_depth(report, site);
  return blamed < depth ? blamed : std::min(first_own_frame(report, site), depth - 1);
}

}  // namespace heapspy
