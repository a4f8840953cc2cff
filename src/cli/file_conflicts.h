#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/output_file.h"

namespace heapspy {

// Keeps a command from writing over a file that it, or the process that it looks at, has a use for.
// Files are compared by identity. Each check throws a UsageError.
class FileConflicts {
 public:
  explicit FileConflicts(std::vector<OutputFile> outputs) : outputs_(std::move(outputs)) {}

  // "-" is standard input.
  void check_input(const std::string& path) const;
  // For `run`: the program, its standard input, and the files that its arguments name.
  void check_program(std::span<const std::string> command) const;
  // What the process has mapped or open.
  void check_process(Pid pid, bool with_descendants) const;

 private:
  // An open file may be shared with a stream, as a log is, since a stream only adds to it.
  enum class Streams : std::uint8_t { refused, allowed };

  void check(const std::optional<struct stat>& file, Streams streams, std::string_view why) const;
  void check_files_of(Pid pid) const;

  std::vector<OutputFile> outputs_;
};

}  // namespace heapspy
