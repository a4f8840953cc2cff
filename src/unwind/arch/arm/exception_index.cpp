#include "unwind_arch/exception_index.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

namespace heapspy {
namespace {

constexpr std::uint32_t cannot_unwind = 1;
constexpr std::uint32_t is_compact = 1U << 31;
constexpr std::uint8_t finish = 0xb0;

class IndexReader {
 public:
  explicit IndexReader(const ElfImage& image) : image_(image) {}

  // The instructions that undo the frame.
  std::optional<Bytes> instructions_for(std::uint64_t address, const Segment& index) const {
    constexpr std::uint32_t entry_size = 8;
    const auto entry_at = [&](std::uint32_t number) { return index.address + number * entry_size; };
    const auto entries =
        std::views::iota(0U, static_cast<std::uint32_t>(index.memory_size / entry_size));
    const auto after = std::ranges::upper_bound(
        entries, address, {}, [&](std::uint32_t number) { return follow(entry_at(number)); });
    if (after == entries.begin()) return std::nullopt;

    std::uint64_t place = entry_at(after[-1]) + word_size;
    if (word(place) == cannot_unwind) return std::nullopt;
    if ((word(place) & is_compact) == 0) place = follow(place);
    // The first word has three instructions; or a count of more words, and what fits after that.
    if (word(place) >> 24 == is_compact >> 24) return unpack(place, 3, 0);
    if ((word(place) & is_compact) != 0) return unpack(place, 2, word(place) >> 16 & 0xff);
    place += word_size;  // Past a personality routine.
    return unpack(place, 3, word(place) >> 24);
  }

 private:
  std::uint32_t word(std::uint64_t address) const {
    std::uint32_t value = cannot_unwind;
    const ByteView bytes = image_.constant_bytes_at(address);
    if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  // A word with a distance from itself in 31 bits.
  std::uint64_t follow(std::uint64_t address) const {
    return instruction_at(Address(address) + (static_cast<std::int32_t>(word(address) << 1) >> 1))
        .value();
  }

  Bytes unpack(std::uint64_t place, int in_first_word, std::uint32_t more_words) const {
    Bytes instructions;
    for (std::uint32_t index = 0; index <= more_words; ++index) {
      for (int byte = index == 0 ? in_first_word : 4; byte-- > 0;)
        instructions.push_back(
            static_cast<std::uint8_t>(word(place + word_size * index) >> 8 * byte));
    }
    return instructions;
  }

  const ElfImage& image_;
};

class Interpreter {
 public:
  explicit Interpreter(ByteView instructions) : rest_(instructions) {}

  std::optional<FrameLayout> run() && {
    for (std::uint8_t code = next(); code != finish; code = next()) {
      if (!perform(code)) return std::nullopt;
    }
    for (FrameLayout::Saved& saved : layout_.saved) {
      if (saved.where == in_frame) saved.offset -= layout_.frame_end;
    }
    if (layout_.saved[Registers::program_counter].where == in_frame) {
      layout_.return_column = Registers::program_counter;
      layout_.is_signal_frame = layout_.saved[Registers::stack_pointer].where == in_frame;
    }
    return layout_;
  }

 private:
  using enum FrameLayout::Saved::Where;

  std::uint8_t next() {
    if (rest_.empty()) return finish;
    return std::exchange(rest_, rest_.subspan(1)).front();
  }

  bool skip(std::int64_t words) {
    layout_.frame_end += words * std::int64_t{word_size};
    return true;
  }

  bool pop(unsigned mask) {
    for (int number = 0; number < Registers::count; ++number) {
      if ((mask >> number & 1) == 0) continue;
      layout_.saved.at(number) = {in_frame, layout_.frame_end};
      has_popped_ = skip(1);
    }
    return mask != 0;
  }

  std::int64_t long_count() {
    std::int64_t count = 0;
    for (int shift = 0, byte = 0x80; byte >= 0x80 && shift < 32; shift += 7) {
      byte = next();
      count |= std::int64_t{byte & 0x7f} << shift;
    }
    return count;
  }

  bool perform(std::uint8_t code) {
    if (code < 0x40) return skip(code + 1);
    if (code < 0x80) return skip(0x3f - code);
    if (code < 0x90) return pop((code & 0xf) << 12 | next() << 4);
    if (code < 0xa0) {
      layout_.base = static_cast<Registers::Number>(code & 0xf);
      layout_.frame_end = 0;
      return !has_popped_;
    }
    if (code < 0xb0) return pop(((2U << (code & 7)) - 1) << 4 | (code & 8) << 11);
    if (code == 0xb1) return pop(next() & 0xf);
    if (code == 0xb2) return skip(0x81 + long_count());
    // The rest pop floating-point registers, of two words each. An old form has one more word.
    if (code == 0xb3) return skip(2 * (next() & 0xf) + 3);
    if ((code & 0xf8) == 0xb8) return skip(2 * (code & 7) + 3);
    if (code == 0xc8 || code == 0xc9) return skip(2 * (next() & 0xf) + 2);
    return (code & 0xf8) == 0xd0 && skip(2 * (code & 7) + 2);
  }

  ByteView rest_;
  FrameLayout layout_;
  bool has_popped_ = false;
};

}  // namespace

std::optional<FrameLayout> read_exception_index(const ElfImage& image, std::uint64_t file_address) {
  const auto& index = image.exception_index();
  const auto instructions =
      index ? IndexReader(image).instructions_for(file_address, *index) : std::nullopt;
  return instructions ? Interpreter(*instructions).run() : std::nullopt;
}

}  // namespace heapspy
