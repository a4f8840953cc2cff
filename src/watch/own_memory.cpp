#include "watch/own_memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>
#include <span>

#include "base/address.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {

void shed_memory() {
  malloc_trim(0);
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* /*context*/) {
        const auto page = static_cast<std::uint64_t>(getpagesize());
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          // Nothing has written to these pages, so they come back from their file as they were.
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
          const Address start(module->dlpi_addr + segment.p_vaddr);
          const AddressRange pages{start.align_up(page),
                                   (start + segment.p_filesz).align_down(page)};
          if (pages.start < pages.end)
            madvise(reinterpret_cast<void*>(pages.start.value()), pages.size(), MADV_DONTNEED);
        }
        return 0;
      },
      nullptr);
}

std::uint64_t own_resident_bytes() {
  const std::string sizes = read_file("/proc/self/statm").value_or("");
  std::string_view rest = sizes;
  take_until(rest, ' ');
  return parse_integer<std::uint64_t>(take_until(rest, ' ')).value_or(0) * getpagesize();
}

}  // namespace heapspy
