#include "default_save_file.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <new>

#include "base/error.h"

namespace heapspy {

DefaultSaveFile::DefaultSaveFile() {
  void* const page =
      mmap(nullptr, sizeof(FileId), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  last_save_.reset(new (page) FileId, [](FileId* id) { munmap(id, sizeof *id); });
}

std::string DefaultSaveFile::write(int pid, const OutputFile::Producer& produce) const {
  const OutputFile file = OutputFile::exactly_at(fmt::format("heapspy-{}.json", pid));
  std::string outcome = file.name();
  if (const auto old = link_status_of(file.name()); old && FileId::of(*old) != *last_save_) {
    std::string backup = file.name();
    for (int number = 1; link_status_of(backup); ++number)
      backup = fmt::format("{}.{}", file.name(), number);
    if (std::rename(file.name().c_str(), backup.c_str()) != 0) file.fail(errno_text(errno));
    outcome += "; the older one is now " + backup;
  }
  file.write(produce);
  if (const auto saved = link_status_of(file.name())) *last_save_ = FileId::of(*saved);
  return outcome;
}

}  // namespace heapspy
