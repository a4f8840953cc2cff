#pragma once

// Replaces what looks like a credential with ***. It is a guess from names and shapes, which errs
// towards hiding. Masking twice changes nothing more, and the time is linear in the text.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace heapspy {

// The result has as many words. One of them may be a script, JSON, or a process's title.
std::vector<std::string> mask_command(std::span<const std::string> command);

// Only what is in strings and comments is masked, so `token = next()` stays.
std::string mask_source_line(std::string_view line);

}  // namespace heapspy
