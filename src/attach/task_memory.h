#pragma once

#include <sys/uio.h>

#include "base/ids.h"
#include "base/memory_reader.h"

namespace heapspy {

// The memory that a thread has at this moment, with the thread's own rights: unlike /proc/PID/mem,
// it cannot write to a guard page.
class TaskMemory final : public MemoryReader {
 public:
  explicit TaskMemory(Tid tid) : tid_(tid) {}

  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    const iovec local{into.data(), into.size()};
    const iovec remote = range_at(address, into.size());
    const ssize_t count = process_vm_readv(raw(tid_), &local, 1, &remote, 1, 0);
    return count > 0 ? count : 0;
  }

  bool try_write(Address address, ByteView bytes) const {
    const iovec local{const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
    const iovec remote = range_at(address, bytes.size());
    return process_vm_writev(raw(tid_), &local, 1, &remote, 1, 0) == std::ssize(bytes);
  }

 private:
  static iovec range_at(Address address, std::size_t size) {
    return {reinterpret_cast<void*>(static_cast<MachineWord>(address.value())), size};
  }

  Tid tid_;
};

}  // namespace heapspy
