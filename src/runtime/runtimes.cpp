#include "runtime/runtimes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "runtime/lua_build.h"
#include "runtime/open_python.h"

namespace heapspy {

std::vector<RuntimeAllocator> Runtimes::examine(const Module& module, const Module* program,
                                                const MemoryReader& memory) {
  if (auto python = wanted_.python ? python::find_interpreter(module, program) : std::nullopt) {
    Found found{.name = python->name, .module = &module, .is_settled = false};
    const std::string cause = python->why_unknown.value_or("heapspy reads them only on x86-64");
    if (!python->why_unknown) found.runtime = open_python(*python, context_);
    if (!found.runtime) found.refusal = {.kind = NoticeKind::no_python_frames, .cause = cause};
    add(std::move(found));
  }
  const std::optional<std::string> build = find_lua_build(module, wanted_.lua);
  if (!build) return {};
  has_lua_ = true;
  Found found{*build, &module, wanted_.lua ? open_lua(*build, module, context_) : nullptr};
  if (!wanted_.lua) {
    found.refusal = {.kind = NoticeKind::lua_not_asked_for};
  } else if (!found.runtime) {
    found.refusal = {.kind = NoticeKind::no_lua_frames, .cause = known_lua_builds()};
  }
  Runtime* const lua = found.runtime.get();
  add(std::move(found));
  return lua != nullptr ? lua->allocators(memory) : std::vector<RuntimeAllocator>();
}

void Runtimes::add(Found found) {
  if (const AddressRange range = found.module->range; found.runtime) {
    code_ = is_empty()
                ? range
                : AddressRange{std::min(code_.start, range.start), std::max(code_.end, range.end)};
  }
  found_.push_back(std::move(found));
}

std::optional<Runtimes::Allocators> Runtimes::swaps_on_offer(const MemoryReader& memory) {
  for (const Found& found : found_) {
    if (found.is_settled || !is_usable(found)) continue;
    Allocators offer{found.module, found.runtime->allocators(memory)};
    return offer.functions.empty() ? std::nullopt : std::optional(std::move(offer));
  }
  return std::nullopt;
}

void Runtimes::settle_swaps(const std::optional<std::string>& why_not_made) {
  for (Found& found : found_) {
    if (found.is_settled || !is_usable(found)) continue;
    found.is_settled = true;
    found.runtime->settle_allocators(why_not_made);
    return;
  }
}

const Runtime* Runtimes::foremost() const {
  const Runtime* best = nullptr;
  for (const Found& found : found_) {
    // Waiting is cheaper for a runtime whose threads need no search.
    if (found.runtime && (best == nullptr || best->thread_shape().has_roster()))
      best = found.runtime.get();
  }
  return best;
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
  if (wanted_.lua && !has_lua_) notices.push_back({.kind = NoticeKind::no_lua_found});
  for (const Found& found : found_) {
    const std::string what = fmt::format("{} in {}", found.name, base_name(found.module->path));
    if (found.refusal) notices.emplace_back(*found.refusal).subject = what;
    if (found.runtime)
      std::ranges::move(found.runtime->blind_spots(what), std::back_inserter(notices));
  }
  return notices;
}

}  // namespace heapspy
