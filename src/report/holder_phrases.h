#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// The words for what a scan has found in the heap, and who holds it.

// "1.3 GiB (98%) is held by main: server->sessions_"
std::string holder_headline(const Holder& holder, const Report::Scan& scan);
// Its type and its entries, and what else there is to know.
std::vector<std::string> holder_details(const Holder& holder);
// Those that are worth a reader's time, largest first.
std::vector<Holder> leading_holders(const Report::Scan& scan);
// Lost and used bytes, and holders, of all the processes. Holders with one path are added up.
Report::Scan all_scans_together(const Report& report);
// Which of several processes have a holder with its path.
std::string holder_spread_text(const Report& report, const Holder& holder);
std::string untyped_text(const UntypedCount& count);
std::string cycle_text(const std::vector<std::string>& fields);
std::string share_of(std::uint64_t part, std::uint64_t whole);

}  // namespace heapspy
