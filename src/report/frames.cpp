#include "report/frames.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "base/text.h"

namespace heapspy {
namespace {

// The allocator itself is at 0, whatever its role.
std::optional<std::size_t> innermost(const Report& report, std::span<const std::uint32_t> stack,
                                     FrameRole least) {
  for (std::size_t depth = 1; depth < stack.size(); ++depth) {
    if (report.frames[stack[depth]].role >= least) return depth;
  }
  return std::nullopt;
}

}  // namespace

bool has_python_frames(const Report& report, const Report::Site& site) {
  return std::ranges::any_of(site.stack,
                             [&](std::uint32_t index) { return is_python(report.frames[index]); });
}

std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack) {
  return innermost(report, stack, FrameRole::runtime).value_or(stack.size() > 1 ? 1 : 0);
}

std::size_t first_users_frame(const Report& report, std::span<const std::uint32_t> stack) {
  return innermost(report, stack, FrameRole::launcher).value_or(first_own_frame(report, stack));
}

std::size_t blamed_frame(const Report& report, const Report::Site& site) {
  return site.blamed_frame && *site.blamed_frame < site.stack.size()
             ? *site.blamed_frame
             : first_users_frame(report, site.stack);
}

bool starts_thread(const Report& report, std::span<const std::uint32_t> stack, std::size_t depth) {
  return depth + 1 == stack.size() || report.frames[stack[depth + 1]].role == FrameRole::system;
}

std::optional<std::string> library_call_of(const Report& report, const Report::Site& site) {
  const std::size_t blamed = blamed_frame(report, site);
  if (blamed < 2) return std::nullopt;
  const Report::Frame& caller = report.frames[site.stack[blamed]];
  if (has_python_frames(report, site)) {
    const std::size_t first = innermost(report, site.stack, FrameRole::library).value_or(blamed);
    const Report::Frame& loser = report.frames[site.stack[first]];
    return site.verdict == Verdict::lost && caller.language && !loser.language ? loser.function
                                                                               : std::nullopt;
  }
  const Report::Frame& callee = report.frames[site.stack[blamed - 1]];
  const bool is_library = callee.module != caller.module ||
                          (callee.role == FrameRole::library && caller.role > FrameRole::library);
  return caller.language || callee.language || !is_library || callee.role == FrameRole::allocator ||
                 is_plumbing(callee)
             ? std::nullopt
             : callee.function;
}

const OpaqueRuntime* opaque_runtime_of(const Report::Process& process) {
  return process.runtime ? find_opaque_runtime(*process.runtime) : nullptr;
}

const Report::Process* process_of(const Report& report, const Report::Site& site) {
  return site.process && *site.process < report.processes.size() ? &report.processes[*site.process]
                                                                 : nullptr;
}

FrameIds::FrameIds(const Report& report) {
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, std::uint64_t>;
  const auto text = [](const std::optional<std::string>& field) {
    return field ? std::string_view(*field) : "";
  };
  std::map<Key, std::uint32_t> places;
  std::map<Key, std::uint32_t> functions;
  for (const Report::Frame& frame : report.frames) {
    const std::string_view module = base_name(text(frame.module));
    const Key exactly{module, text(frame.function), text(frame.file),
                      frame.line ? *frame.line : frame.offset};
    place.push_back(places.try_emplace(exactly, places.size()).first->second);
    const Key roughly =
        frame.function ? Key{module, *frame.function, frame.language ? text(frame.file) : "", 0}
                       : exactly;
    function.push_back(functions.try_emplace(roughly, functions.size()).first->second);
  }
}

}  // namespace heapspy
