#include "runtime/runtimes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "runtime/lua_build.h"

namespace heapspy {

std::optional<RuntimeAllocator> Runtimes::examine(const Module& module) {
  const std::optional<std::string> build = find_lua_build(module);
  if (!build) return std::nullopt;
  const Found& found = found_.emplace_back(
      Found{*build, &module, wants_lua_ ? open_lua(*build, module, context_) : nullptr});
  if (!found.runtime) return std::nullopt;
  code_ = is_empty() ? module.range
                     : AddressRange{std::min(code_.start, module.range.start),
                                    std::max(code_.end, module.range.end)};
  return found.runtime->allocator();
}

ThreadShape Runtimes::thread_shape() const {
  const auto first =
      std::ranges::find_if(found_, [](const Found& found) { return found.runtime != nullptr; });
  return first != found_.end() ? first->runtime->thread_shape() : ThreadShape{};
}

bool Runtimes::is_usable(const Found& found) {
  return found.runtime && context_.code.module_at(found.module->range.start) == found.module;
}

RuntimeReading Runtimes::read(const SampledCall& call, Backtrace& trace) {
  // The innermost on the stack has it.
  for (const Address frame : trace.frames()) {
    for (const Found& found : found_) {
      if (found.module->range.contains(frame) && is_usable(found))
        return found.runtime->read(call, trace);
    }
  }
  // Generated code, with no unwind table, may have called the allocator.
  const auto any =
      std::ranges::find_if(found_, [this](const Found& found) { return is_usable(found); });
  return any != found_.end() ? any->runtime->read(call, trace) : RuntimeReading{};
}

void Runtimes::catch_up(const MemoryReader& memory, Seconds now, EventSink& events) {
  for (const Found& found : found_) {
    if (found.runtime) found.runtime->catch_up(memory, now, events);
  }
}

std::vector<Notice> Runtimes::blind_spots() const {
  std::vector<Notice> notices;
  if (wants_lua_ && found_.empty()) notices.push_back({.kind = NoticeKind::no_lua_found});
  for (const Found& found : found_) {
    const std::string what = fmt::format("{} in {}", found.name, base_name(found.module->path));
    if (!wants_lua_) {
      notices.push_back({.kind = NoticeKind::lua_not_asked_for, .subject = what});
    } else if (const auto cause =
                   found.runtime ? found.runtime->why_unreadable() : known_lua_builds()) {
      notices.push_back({.kind = NoticeKind::no_lua_frames, .subject = what, .cause = *cause});
    }
  }
  return notices;
}

}  // namespace heapspy
