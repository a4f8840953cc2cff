#pragma once

#include <optional>
#include <string>

namespace heapspy {

// What was probably meant by a word that no option takes, as in `heapspy 1234`. `command` is empty
// if there was none.
std::optional<std::string> suggest_for(const std::string& word, const std::string& command);

}  // namespace heapspy
