#include "probe/jump/shared_region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "attach/procfs.h"
#include "attach/tracer_process.h"
#include "base/error.h"

namespace heapspy {
namespace {

// The kernel walks this list when the thread dies. A pthread robust mutex would keep its links in
// the shared page, where the target could turn them into writes. Here each node is in a private
// page, just below its region. This replaces the C library's list, which heapspy does not use.
robust_list_head owned_regions = {
    .list = {&owned_regions.list},
    .futex_offset = stub::largest_page + offsetof(stub::Region, header.owner),
    .list_op_pending = nullptr,
};

constexpr std::size_t mapped_size = stub::largest_page + stub::region_size;

[[noreturn]] void fail(int code) {
  throw TargetError("heapspy cannot set up its shared memory: " + errno_text(code),
                    "check its own limits on memory and file size, or use --breakpoints trap");
}

}  // namespace

void SharedRegion::prepare() {
  if (syscall(SYS_set_robust_list, &owned_regions, sizeof owned_regions) != 0) fail(errno);
}

SharedRegion::SharedRegion(const Descriptor& file, std::uint64_t file_size) {
  struct stat status{};
  if (ftruncate(file.get(), static_cast<off_t>(file_size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      fstat(file.get(), &status) != 0) {
    fail(errno);
  }
  inode_ = status.st_ino;

  constexpr int access = PROT_READ | PROT_WRITE;
  void* const start = mmap(nullptr, mapped_size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(errno);
  void* const region = static_cast<char*>(start) + stub::largest_page;
  if (mmap(region, stub::region_size, access, MAP_SHARED | MAP_FIXED, file.get(), 0) != region) {
    const int code = errno;
    munmap(start, mapped_size);
    fail(code);
  }
  region_ = static_cast<stub::Region*>(region);
  region_->header.magic = stub::Header::region_magic;
  region_->header.size = stub::region_size;
  list_node().next = owned_regions.list.next;
  stub::store(owned_regions.list.next, &list_node());
  // This may be the tracer process. If heapspy is dying, the kernel may have walked the list
  // already.
  const DeferDeath claiming;
  const Tid owner = leader_of(heapspy_pid());
  stub::store(region_->header.owner, raw(owner));
  if (TaskStat::read(owner).value_or(TaskStat{.is_exiting = true}).is_exiting)
    stub::store(region_->header.owner, 0);
}

SharedRegion::~SharedRegion() {
  stub::store(region_->header.owner, 0);
  robust_list* before = &owned_regions.list;
  while (before->next != &list_node()) before = before->next;
  stub::store(before->next, list_node().next);
  munmap(&list_node(), mapped_size);
}

robust_list& SharedRegion::list_node() const {
  return *reinterpret_cast<robust_list*>(reinterpret_cast<char*>(region_) - stub::largest_page);
}

void SharedRegion::populate() const {
  // On a kernel without this advice, the pages come when they are first touched.
  madvise(&region_->shared, offsetof(stub::Shared, lanes), MADV_POPULATE_WRITE);
}

}  // namespace heapspy
