#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/file_id.h"

namespace heapspy {

// Takes a document piece by piece.
using Writer = std::function<void(std::string_view)>;

// Where a document goes: a file, which is replaced, or a stream, which is added to. Streams are
// "-", descriptors such as /dev/stderr, pipes, devices, and any file that a descriptor of
// heapspy's was redirected to. Failures are UsageErrors.
class OutputFile {
 public:
  using Producer = std::function<void(const Writer&)>;
  // What to do about a FIFO that nothing is reading. A signal ends the wait.
  enum class IfUnread : std::uint8_t { wait, fail };

  // Checks that it can be written, and leaves it as it is. Links are followed now and never again,
  // so one that appears during a watch cannot lead the document elsewhere.
  explicit OutputFile(std::string name);
  // For a name that the user did not choose: always a file, and no link is followed.
  static OutputFile exactly_at(const std::string& path);

  const std::string& name() const { return name_; }
  bool is_stream() const { return is_stream_; }
  bool is_standard_output() const;
  bool is_terminal() const;
  // The regular file that is there already, if any.
  std::optional<FileId> existing_file() const;
  // False for a device such as /dev/null, which keeps nothing.
  bool is_same_as(const OutputFile& other) const;

  // A file is replaced atomically, so a reader sees the old content or the new. Where that cannot
  // be done, as for a bind mount, it is overwritten.
  void write(const Producer& produce, IfUnread if_unread = IfUnread::wait) const;
  // For a document that grows. A file is made if need be, and is not emptied.
  Descriptor open_to_append() const;

  [[noreturn]] void fail(std::string_view why) const;

 private:
  OutputFile() = default;

  void follow_links();
  void check_existing(mode_t mode) const;
  Descriptor open_stream(IfUnread if_unread) const;
  void write_to(const Descriptor& file, const Producer& produce) const;
  bool replace(const std::optional<struct stat>& old, const Producer& produce) const;
  void overwrite(const Producer& produce) const;

  std::string name_;
  std::string path_;
  std::optional<int> descriptor_;  // An inherited one, which is used in place of the path.
  std::optional<struct stat> status_;
  bool is_stream_ = false;
};

}  // namespace heapspy
