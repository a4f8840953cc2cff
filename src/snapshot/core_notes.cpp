#include "snapshot/core_notes.h"

#include <gelf.h>
#include <sys/procfs.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <map>

#include "attach/stopped_thread.h"
#include "base/text.h"

namespace heapspy {
namespace {

template <typename Plain>
Plain plain_at(ByteView bytes, std::size_t index = 0) {
  Plain value{};
  if (index < bytes.size() / sizeof value)
    std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
  return value;
}

// A count and a page size; then the start, end and page offset of each mapping; then their paths.
MemoryMap read_files(ByteView note) {
  constexpr std::size_t most_files = 1 << 20;
  const std::size_t count = plain_at<MachineWord>(note, 0);
  const std::uint64_t unit = plain_at<MachineWord>(note, 1);
  if (count > most_files || (2 + 3 * count) * word_size > note.size()) return {};
  const ByteView text = note.subspan((2 + 3 * count) * word_size);
  std::string_view paths(reinterpret_cast<const char*>(text.data()), text.size());
  std::map<std::string_view, std::uint64_t> inodes;
  MemoryMap files;
  for (std::size_t index = 0; index < count; ++index) {
    const auto field = [&](int number) {
      return plain_at<MachineWord>(note, 2 + 3 * index + number);
    };
    const AddressRange range{Address(field(0)), Address(field(1))};
    const std::string_view path = take_until(paths, '\0').substr(0, PATH_MAX);
    if (range.start >= range.end) continue;
    files.push_back({.range = range,
                     .file_offset = field(2) * unit,
                     .inode = inodes.try_emplace(path, inodes.size() + 1).first->second,
                     .path = std::string(path)});
  }
  // They are in the order of the segments, which may be by size.
  std::ranges::stable_sort(files, {}, [](const Mapping& file) { return file.range.start; });
  MemoryMap apart;
  for (Mapping& file : files) {
    if (apart.empty() || file.range.start >= apart.back().range.end)
      apart.push_back(std::move(file));
  }
  return apart;
}

}  // namespace

// The other register sets of a thread follow its NT_PRSTATUS.
void CoreNotes::read(Elf_Data& segment) {
  const ByteView bytes(static_cast<const std::uint8_t*>(segment.d_buf), segment.d_size);
  GElf_Nhdr header{};
  std::size_t name = 0;
  std::size_t contents = 0;
  for (std::size_t next = 0;
       (next = gelf_getnote(&segment, next, &header, &name, &contents)) != 0;) {
    const ByteView note = bytes.subspan(contents, header.n_descsz);
    if (header.n_type == NT_PRSTATUS && note.size() == sizeof(elf_prstatus)) {
      const auto status = plain_at<elf_prstatus>(note);
      threads.push_back(thread_from_registers(bytes_of(status.pr_reg)));
      threads.back().tid = Tid{status.pr_pid};
    } else if (header.n_type == NT_PRPSINFO && note.size() == sizeof(elf_prpsinfo)) {
      const auto process = plain_at<elf_prpsinfo>(note);
      pid = Pid{std::max(process.pr_pid, 0)};
      command_line.assign(process.pr_psargs, strnlen(process.pr_psargs, sizeof process.pr_psargs));
    } else if (header.n_type == NT_FILE) {
      files = read_files(note);
    } else if (header.n_type == NT_AUXV) {
      auxiliary_vector.assign(note.begin(), note.end());
    } else if (header.n_type == NT_ARM_TLS && !threads.empty()) {
      threads.back().thread_pointer = Address(plain_at<MachineWord>(note));
    } else if (header.n_type == vector_register_set && !threads.empty()) {
      const ByteView registers = note.first(std::min(note.size(), vector_register_bytes));
      threads.back().vector_registers.assign(registers.begin(), registers.end());
    }
  }
}

Address CoreNotes::auxiliary(MachineWord type) const {
  for (std::size_t index = 0; index < auxiliary_vector.size() / word_size; index += 2) {
    if (plain_at<MachineWord>(auxiliary_vector, index) == type)
      return Address(plain_at<MachineWord>(auxiliary_vector, index + 1));
  }
  return {};
}

}  // namespace heapspy
