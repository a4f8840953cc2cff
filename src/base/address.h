#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace heapspy {

// heapspy inspects only programs for the processor that it was built for.
using MachineWord = std::uintptr_t;
inline constexpr std::size_t word_size = sizeof(MachineWord);

// An address in the target. Never a pointer that heapspy itself can follow.
class Address {
 public:
  constexpr Address() = default;
  constexpr explicit Address(std::uint64_t value) : value_(value) {}

  constexpr std::uint64_t value() const { return value_; }
  constexpr explicit operator bool() const { return value_ != 0; }
  constexpr Address align_down(std::uint64_t unit) const { return Address(value_ / unit * unit); }
  constexpr Address align_up(std::uint64_t unit) const {
    return Address(value_ + unit - 1).align_down(unit);
  }

  constexpr Address operator+(std::uint64_t bytes) const { return Address(value_ + bytes); }
  constexpr Address operator-(std::uint64_t bytes) const { return Address(value_ - bytes); }
  constexpr std::uint64_t operator-(Address other) const { return value_ - other.value_; }
  constexpr auto operator<=>(const Address&) const = default;

  template <typename Hasher>
  friend Hasher AbslHashValue(Hasher hasher, Address address) {
    return Hasher::combine(std::move(hasher), address.value_);
  }

 private:
  std::uint64_t value_ = 0;
};

// From `start` up to, and not including, `end`.
struct AddressRange {
  Address start;
  Address end;

  constexpr std::uint64_t size() const { return end - start; }
  constexpr bool contains(Address address) const { return start <= address && address < end; }
  constexpr bool overlaps(AddressRange other) const {
    return start < other.end && other.start < end;
  }
  constexpr bool operator==(const AddressRange&) const = default;
};

}  // namespace heapspy
