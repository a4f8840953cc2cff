#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/report.h"

namespace heapspy {

// The words for what a scan has found in the heap, and who holds it.

// Whether the evidence is enough to name it. Words that only look like pointers can tie a whole
// heap together, and the root that it is then counted for is no better than any other.
bool is_known(const Holder& holder);
inline constexpr std::string_view unknown_holder = "holder not known";

// These three are for one that is known.
// Its path, or "shared by A and B".
std::string holder_name(const Holder& holder);
// "1.3 GiB is held by main: server->sessions_"
std::string held_by_text(const Holder& holder);
// "15,000 Alarm, in a boost::intrusive::set", or its type and its blocks.
std::string holder_contents_text(const Holder& holder, bool in_full);
// What shares it or points into it, and some of its text.
std::vector<std::string> holder_remarks(const Holder& holder);
std::string unknown_holder_text(std::uint64_t bytes);

std::string untyped_text(const UntypedCount& count);
std::string cycle_text(const std::vector<std::string>& fields);
// "21,000".
std::string number_text(std::uint64_t count);
std::string share_of(std::uint64_t part, std::uint64_t whole);

}  // namespace heapspy
