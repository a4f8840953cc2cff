#pragma once

// The words for the report's enumerations, in the order of their values.

#include <array>
#include <string_view>

#include "base/ids.h"
#include "report/report.h"

namespace heapspy {

template <typename... Words>
constexpr auto word_list(Words... words) {
  return std::array{std::string_view(words)...};
}

constexpr auto words_for(Verdict /*type*/) {
  return word_list("lost", "growing", "undecided", "steady", "transient");
}
constexpr auto words_for(Breakpoints /*type*/) {
  return word_list("jump", "trap");
}
constexpr auto words_for(WatchEnd /*type*/) {
  return word_list("detached", "exited", "exec");
}
constexpr auto words_for(Diagnosis /*type*/) {
  return word_list("leak", "growth", "fragmentation", "unexplained", "steady", "undecided");
}
constexpr auto words_for(ProcessKind /*type*/) {
  return word_list("watched", "scanned");
}
constexpr auto words_for(ProcessStart /*type*/) {
  return word_list("exec", "fork");
}
constexpr auto words_for(RuntimeKind /*type*/) {
  return word_list("python", "java", "node", "ruby", "php", "perl", "go", "lua");
}
constexpr auto words_for(RootKind /*type*/) {
  return word_list("global", "thread-local", "stack", "registers", "kernel", "other");
}
constexpr auto words_for(ScanObstacle /*type*/) {
  return word_list("other", "disabled", "process-ended", "interrupted", "pause-too-long",
                   "low-memory");
}
constexpr auto words_for(ErrorKind /*type*/) {
  return word_list("double-free", "realloc-after-free");
}
constexpr auto words_for(Change /*type*/) {
  return word_list("new", "worse", "same", "better", "fixed");
}
constexpr auto words_for(FrameRole /*type*/) {
  return word_list("system", "standard", "allocator", "runtime", "library", "launcher", "user");
}
constexpr auto words_for(Drop::How /*type*/) {
  return word_list("exit", "owner-freed", "reference");
}
constexpr auto words_for(Drop::Exit /*type*/) {
  return word_list("branch", "throw", "overwrite", "last-use");
}
constexpr auto words_for(Peak::Shape /*type*/) {
  return word_list("slight", "cycle", "spike", "kept", "last");
}
constexpr auto words_for(Reason /*type*/) {
  return word_list("runtime-heap", "interpreter", "lost", "grown", "rising", "levelling-off",
                   "level", "transient", "replacing", "awaiting-collection", "too-little-evidence");
}
constexpr auto words_for(Headline /*type*/) {
  return word_list("lost-at-exit", "runtime-heap", "fragmenting", "unexplained", "copied-pages",
                   "losing", "growing", "clean-at-exit", "much-lost", "much-free", "small-leak",
                   "peak", "shared-memory", "steady", "suppressed", "few-blocks", "levelling-off",
                   "risen", "idle", "no-allocations", "too-early", "scanned");
}

template <typename Enum>
constexpr std::string_view word_for(Enum value) {
  return words_for(value).at(raw(value));
}

}  // namespace heapspy
