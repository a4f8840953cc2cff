#pragma once

#include <CLI/CLI.hpp>

#include <optional>
#include <string>

#include "commands.h"

namespace heapspy {

// The options that several commands share.

CLI::Option* add_pid(CLI::App& app, std::optional<Pid>& pid, const std::string& help);
CLI::Option* add_pid(CLI::App& app, Pid& pid, const std::string& help);
void add_target(CLI::App& app, WatchCommand& command, const std::string& verb);
void add_core(CLI::App& app, CorePaths& paths);
void add_watch(CLI::App& app, WatchCommand& command);
// For a watch that attaches, after add_target and add_watch.
void add_long_watch(CLI::App& app, WatchCommand& command);
void add_only(CLI::App& app, WatchOptions& options);
void add_ctest(CLI::App& app, Presentation& presentation);
void add_collect(CLI::App& app, CollectCommand& command);
void add_trust(CLI::App& app, bool& trusts_seccomp);
void add_no_live(CLI::App& app, ObserverOptions& observers);
void add_scan(CLI::App& app, WatchCommand& command);
void add_questions(CLI::App& app, HeapQuestions& questions);
void add_presentation(CLI::App& app, Presentation& presentation);
void add_debug_search(CLI::App& app, DebugSearch& search);

}  // namespace heapspy
