#pragma once

#include <span>
#include <string>

#include "analysis/report_builder.h"
#include "report/report.h"

namespace heapspy {

// What can be asked of a watch while it goes on.
class RunningWatch {
 public:
  virtual ~RunningWatch() = default;

  // This may take seconds, so it is for a BackgroundJob.
  virtual Report report_so_far(Detail detail) = 0;
  // Saves the next report of the largest sites from looking these names up again.
  virtual void remember_names(const Report& /*report*/) {}
  // Returns what came of it, in words.
  virtual std::string scan() = 0;
};

// Something that follows a watch. None of these may keep it waiting.
class Spectator {
 public:
  virtual ~Spectator() = default;

  // When the breakpoints are in place, and again after heapspy has been suspended.
  virtual void begin() {}
  // Every few milliseconds.
  virtual void take_turn(RunningWatch& watch) = 0;
  virtual void suspend() {}
  // After the detach.
  virtual void end() {}
};

using Spectators = std::span<Spectator* const>;

}  // namespace heapspy
