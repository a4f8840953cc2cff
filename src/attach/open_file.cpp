#include "attach/open_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "attach/procfs.h"
#include "base/file_id.h"

namespace heapspy {

OpenFile::OpenFile(Tid tid, std::uint64_t number) : tid_(tid), number_(static_cast<int>(number)) {
  const auto status = status_of(proc_path(tid, fmt::format("fd/{}", number_)));
  if (!status) return;
  if (S_ISREG(status->st_mode)) kind_ = Kind::regular;
  if (S_ISFIFO(status->st_mode)) kind_ = Kind::pipe;
  if (S_ISSOCK(status->st_mode)) kind_ = Kind::socket;
  if (S_ISCHR(status->st_mode))
    kind_ = major(status->st_rdev) == MEM_MAJOR ? Kind::generator : Kind::device;
}

bool OpenFile::blocks() const {
  const TaskStatus info(read_file(proc_path(tid_, fmt::format("fdinfo/{}", number_))).value_or(""));
  return (info.number("flags", 8) & O_NONBLOCK) == 0;
}

Descriptor OpenFile::copy() const {
  // A process's handle gives its leader's descriptors, which go when that thread exits. Since
  // Linux 6.9 a thread can have a handle of its own.
  constexpr int pidfd_thread = O_EXCL;
  Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, raw(tid_), pidfd_thread)));
  if (const auto status = handle ? std::nullopt : TaskStatus::read(tid_)) {
    const auto leader = static_cast<int>(status->number("Tgid"));
    handle = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, leader, 0)));
  }
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_getfd, handle.get(), number_, 0)));
}

}  // namespace heapspy
