#include "symbols/mapped_file.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

namespace heapspy {
namespace {

// The scan's thread maps files too. The SIGBUS handler may take the lock, since no mapped file is
// touched under it.
struct Registry {
  std::mutex mutex;
  std::vector<const MappedFile*> files;
};
constinit Registry registry;

// A child would otherwise inherit the lock from a thread that it does not have.
void lock_around_forks() {
  const auto lock = [] { registry.mutex.lock(); };
  const auto unlock = [] { registry.mutex.unlock(); };
  [[maybe_unused]] static const int once = pthread_atfork(lock, unlock, unlock);
}

}  // namespace

std::unique_ptr<MappedFile> MappedFile::map(const Descriptor& file) {
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return nullptr;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  return std::unique_ptr<MappedFile>(new MappedFile({static_cast<std::uint8_t*>(start), size}));
}

MappedFile::MappedFile(std::span<std::uint8_t> bytes) : bytes_(bytes) {
  lock_around_forks();
  const std::scoped_lock lock(registry.mutex);
  registry.files.push_back(this);
}

MappedFile::~MappedFile() {
  {
    const std::scoped_lock lock(registry.mutex);
    std::erase(registry.files, this);
  }
  munmap(bytes_.data(), bytes_.size());
}

void MappedFile::drop_pages(std::span<const std::uint8_t> part) {
  const std::size_t page = getpagesize();
  const std::size_t skipped =
      std::min(-reinterpret_cast<std::uintptr_t>(part.data()) % page, part.size());
  madvise(const_cast<std::uint8_t*>(part.data()) + skipped, (part.size() - skipped) / page * page,
          MADV_DONTNEED);
}

bool MappedFile::repair_fault(void* address) {
  const std::scoped_lock lock(registry.mutex);
  return std::ranges::any_of(registry.files, [address](const MappedFile* file) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) -
                               reinterpret_cast<std::uintptr_t>(file->bytes_.data());
    if (offset >= file->bytes_.size()) return false;
    const std::span lost = file->bytes_.subspan(offset - offset % getpagesize());
    return mmap(lost.data(), lost.size(), PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  });
}

}  // namespace heapspy
