#pragma once

#include <functional>
#include <string>

namespace heapspy {

// Throws a UsageError unless the client library is installed and DEBUGINFOD_URLS names a server.
void require_debuginfod();

struct FetchedFile {
  std::string path;  // In the local cache.
  int error = 0;     // ENOENT if no server has it.
};

// `keep_waiting` is asked now and then.
FetchedFile fetch_from_debuginfod(const std::string& build_id,
                                  const std::function<bool()>& keep_waiting);

}  // namespace heapspy
