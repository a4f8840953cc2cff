#include "snapshot/sparse_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base_arch/registers.h"

namespace heapspy {

std::uint64_t size_of(const Descriptor& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

std::size_t read_at(const Descriptor& file, std::uint64_t offset, std::span<std::byte> into) {
  std::size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        pread(file.get(), &into[done], into.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += count;
  }
  return done;
}

std::uint64_t skip_hole(const Descriptor& file, std::uint64_t offset) {
  const off_t data = lseek(file.get(), static_cast<off_t>(offset), SEEK_DATA);
  if (data >= 0) return data;
  return errno == ENXIO ? std::max(offset, size_of(file)) : offset;
}

void for_each_filled_run(ByteView pages,
                         const std::function<void(std::size_t, std::size_t)>& visit) {
  std::size_t start = 0;
  for (std::size_t offset = 0; offset < pages.size(); offset += page_size) {
    const std::size_t size = std::min<std::size_t>(page_size, pages.size() - offset);
    const std::uint8_t* const page = &pages[offset];
    if (page[0] != 0 || std::memcmp(page, page + 1, size - 1) != 0) continue;
    if (start < offset) visit(start, offset);
    start = offset + size;
  }
  if (start < pages.size()) visit(start, pages.size());
}

}  // namespace heapspy
