#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <span>

#include "base/memory_reader.h"
#include "base/text.h"

namespace heapspy {

// HEAPSPY_FUZZ_ROUNDS makes a run longer.
class Fuzz : public testing::Test {
 protected:
  static int rounds() {
    const char* const setting = std::getenv("HEAPSPY_FUZZ_ROUNDS");
    return setting != nullptr ? parse_integer<int>(setting).value_or(0) : 300;
  }

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

  template <typename Container>
  void damage(Container&& bytes, std::uint64_t most_changes) {
    constexpr std::array extremes = {0x00, 0xff, 0x7f, 0x80, 0x39};
    for (std::uint64_t left = below(most_changes + 1); left > 0; --left) {
      const auto value = below(2) == 0 ? below(256) : extremes.at(below(extremes.size()));
      bytes[below(bytes.size())] = static_cast<std::remove_reference_t<decltype(bytes[0])>>(value);
    }
  }

  Bytes noise(std::size_t size) {
    Bytes bytes(size);
    damage(bytes, 3 * size);
    return bytes;
  }

 private:
  std::mt19937_64 random_{1};
};

class Memory final : public MemoryReader {
 public:
  Memory(Address start, ByteView bytes) : start_(start), bytes_(bytes) {}
  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    const ByteView rest = bytes_.subspan(std::min<std::size_t>(address - start_, bytes_.size()));
    const auto part = std::as_bytes(rest.first(std::min(rest.size(), into.size())));
    std::ranges::copy(part, into.begin());
    return part.size();
  }

 private:
  Address start_;
  ByteView bytes_;
};

}  // namespace heapspy
