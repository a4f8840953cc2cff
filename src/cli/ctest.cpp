#include "ctest.h"

#include <glob.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

namespace heapspy {

std::vector<std::string> reorder_ctest_options(std::vector<std::string> words) {
  if (words.size() < 2 || !words[0].starts_with("--log-file=") || words[1] != "run") return words;
  std::swap(words[0], words[1]);
  const auto dashes = std::ranges::find(words, "--");
  if (words.end() - dashes > 1 && dashes[1].starts_with("--suppressions="))
    std::swap(dashes[0], dashes[1]);
  return words;
}

bool names_existing_files(std::span<const std::string> patterns) {
  return std::ranges::any_of(patterns, [](const std::string& pattern) {
    if (!pattern.starts_with('/')) return false;
    glob_t found{};
    const bool exists = glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0;
    globfree(&found);
    return exists;
  });
}

void die_of(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  static_cast<void>(std::signal(signal, SIG_DFL));
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(std::raise(signal));
  std::abort();
}

}  // namespace heapspy
