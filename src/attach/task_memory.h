#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/memory_reader.h"

namespace heapspy {

// The memory that a thread has at this moment, whichever program it runs by now.
class TaskMemory final : public MemoryReader {
 public:
  explicit TaskMemory(Tid tid) : file_(Descriptor::open(proc_path(tid, "mem"), O_RDONLY)) {}

  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    const ssize_t count =
        pread(file_.get(), into.data(), into.size(), static_cast<off_t>(address.value()));
    return count > 0 ? count : 0;
  }

 private:
  Descriptor file_;
};

}  // namespace heapspy
