#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string_view>

#include "base/descriptor.h"
#include "base/ids.h"

namespace heapspy {

// The start of a file in /proc/TID. Unlike the rest of procfs.h, it is safe in a signal handler.
class TaskFile {
 public:
  TaskFile(Tid tid, std::string_view name) {
    fmt::format_to_n(bytes_.data(), bytes_.size() - 1, "/proc/{}/{}", raw(tid), name);
    const Descriptor file(open(bytes_.data(), O_RDONLY | O_CLOEXEC));
    size_ = std::max<ssize_t>(read(file.get(), bytes_.data(), bytes_.size()), 0);
  }

  bool empty() const { return size_ == 0; }

  // 0 if there is none.
  std::uint64_t number_after(std::string_view label, int base) const {
    const std::string_view text(bytes_.data(), size_);
    const std::size_t start = text.find(label);
    std::uint64_t value = 0;
    if (start != std::string_view::npos)
      std::from_chars(text.begin() + start + label.size(), text.end(), value, base);
    return value;
  }

 private:
  std::array<char, 4096> bytes_{};
  std::size_t size_ = 0;
};

}  // namespace heapspy
