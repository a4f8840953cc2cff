#pragma once

// `ctest -T memcheck` starts every test, script or not, through a memory checker:
//
//     CHECKER --log-file=FILE OPTIONS... [--suppressions=FILE] TEST ARGUMENTS...
//
// This makes heapspy such a checker. ctest may judge a test by its output, or expect it to fail, so
// heapspy must leave the output and the status of a clean test as they are.

#include <span>
#include <string>
#include <vector>

namespace heapspy {

// Moves the options that ctest adds to between `run` and its `--`. Other commands stay as they are.
std::vector<std::string> reorder_ctest_options(std::vector<std::string> words);

// Whether one of these patterns of --only is a path that some file has. If so, a test that starts
// none of those files has nothing to check. If not, the pattern is probably a mistake.
bool names_existing_files(std::span<const std::string> patterns);

// Ends heapspy without a core. Only a signal fails a test whatever its WILL_FAIL, SKIP_RETURN_CODE
// and PASS_REGULAR_EXPRESSION are.
[[noreturn]] void die_of(int signal);

}  // namespace heapspy
