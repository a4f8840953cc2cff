#pragma once

#include <functional>
#include <optional>
#include <string>

namespace heapspy {

// Throws a UsageError unless the client library is installed and DEBUGINFOD_URLS names a server.
void require_debuginfod();

// The path of the debug file in the local cache. `keep_waiting` is asked now and then.
std::optional<std::string> fetch_from_debuginfod(const std::string& build_id,
                                                 const std::function<bool()>& keep_waiting);

}  // namespace heapspy
