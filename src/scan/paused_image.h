#pragma once

#include <map>
#include <span>

#include "scan/process_image.h"

namespace heapspy {

// A running process as it was in a pause, as far as that was copied, and elsewhere as it is now.
// It has no threads.
class PausedImage final : public ProcessImage {
 public:
  // There is a copy for each of the first ranges. They have to outlive it.
  PausedImage(const ProcessImage& running, std::span<const AddressRange> ranges,
              std::span<const Bytes> copies);

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  bool has_vanished(Address page) const override { return running_.has_vanished(page); }

 private:
  const ProcessImage& running_;
  std::map<Address, ByteView> copies_;  // By where they end.
};

}  // namespace heapspy
