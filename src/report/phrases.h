#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "report/report.h"

namespace heapspy {

// The words for the parts of a report that every renderer for people shares. Text from the target
// passes through as it is.

std::string signed_bytes_text(double amount);
std::string rate_text(double bytes_per_second);
std::string shortened(std::string text, std::size_t width);
// In quotes if it has one of those characters: by default, if a shell would split it.
std::string quoted_word(const std::string& word, std::string_view special = " \t\n'\"");
// For a command that is to be pasted, in which a shell must not act on it either.
inline std::string shell_word(const std::string& word) {
  return quoted_word(word, " \t\n'\"\\`$;&|<>()*?[]{}#~!");
}

// Its function, or else its module and offset.
std::string frame_name(const Report::Frame& frame, bool in_full = true);
// With its file and line. Unless it is wanted in full, arguments and folders are left out.
std::string frame_text(const Report::Frame& frame, bool in_full = false);
std::string culprit_text(const Report& report, const Report::Site& site, bool in_full = false);
// The same in so many columns, with the line number the last to go.
std::string fitted_culprit_text(const Report& report, const Report::Site& site, std::size_t width);

std::string command_text(const Report::Process& process, std::size_t width = 44);
// Its command and its pid.
std::string process_text(const Report::Process& process);
// What was watched, and for how long.
std::string title_text(const Report& report, const Report::Process& process);
// Empty unless a signal has ended it.
std::string death_text(const Report::Process& process);
// Its figures, and what the scan found.
std::vector<std::string> site_sentences(const Report& report, const Report::Site& site);
std::vector<std::string> holder_words(const Report::HolderPath& path);
std::string cost_text(const Report& report);
// The most that the site is known to have held.
double peak_of(const Report::Site& site);

inline constexpr std::string_view incomparable =
    "The new report has no evidence on what the old one shows: it is of another kind, or none of "
    "the same code ran.";
inline constexpr std::string_view rise_in_doubt =
    "What the scans left unchecked could hide a rise in lost memory. --scan-stopped settles it.";

}  // namespace heapspy
