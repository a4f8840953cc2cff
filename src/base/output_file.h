#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace heapspy {

// Takes a document piece by piece.
using Writer = std::function<void(std::string_view)>;

// Where a document goes. A regular file is replaced atomically, so a reader sees the old content
// or the new. "-" is standard output; that, devices and pipes are written in place.
// Failures are UsageErrors.
class OutputFile {
 public:
  // Checks that the file can be written, and leaves it as it is.
  explicit OutputFile(std::string path);

  bool is_standard_output() const { return path_ == "-"; }
  void write(const std::function<void(const Writer&)>& produce) const;

 private:
  std::string path_;
};

}  // namespace heapspy
