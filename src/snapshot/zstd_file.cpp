#include "snapshot/zstd_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/input_file.h"
#include "base/units.h"
#include "snapshot/sparse_file.h"

namespace heapspy {
namespace {

constexpr std::size_t unpacked_at_once = 1 << 20;
constexpr std::uint64_t largest_unpacked = 1ULL << 40;
// Left free, for whatever else runs on this machine.
constexpr std::uint64_t disk_reserve = 64 << 20;

class ScratchFile {
 public:
  explicit ScratchFile(const std::string& name) : name_(name) {
    // /tmp is often memory.
    const char* const chosen = std::getenv("TMPDIR");
    folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
    std::string path = folder_ + "/heapspy-XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_ || unlink(path.c_str()) != 0) fail(errno);
  }

  void append(ByteView bytes) {
    if (size_ + bytes.size() > largest_unpacked)
      fail_to_read(name_, "it unpacks to more than the limit of " + format_bytes(largest_unpacked));
    struct statvfs disk{};
    if (fstatvfs(file_.get(), &disk) == 0 && disk.f_blocks != 0 &&
        std::uint64_t{disk.f_bavail} * disk.f_frsize < disk_reserve) {
      fail(ENOSPC);
    }
    for_each_filled_run(bytes, [&](std::size_t start, std::size_t end) {
      const std::string_view run(reinterpret_cast<const char*>(&bytes[start]), end - start);
      if (lseek(file_.get(), static_cast<off_t>(size_ + start), SEEK_SET) < 0 ||
          !file_.write_all(run)) {
        fail(errno);
      }
    });
    size_ += bytes.size();
  }

  Descriptor finish() && {
    if (ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) fail(errno);
    return std::move(file_);
  }

 private:
  [[noreturn]] void fail(int code) const {
    throw UsageError(fmt::format("cannot unpack '{}' in {}: {}; set TMPDIR to another folder",
                                 name_, folder_, errno_text(code)));
  }

  const std::string& name_;
  std::string folder_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace

// pzstd starts with a frame that is to be skipped.
bool is_zstd(const Descriptor& file) {
  std::uint32_t magic = 0;
  read_at(file, 0, std::as_writable_bytes(std::span(&magic, 1)));
  return magic == ZSTD_MAGICNUMBER ||
         (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

Descriptor unpack_zstd(const Descriptor& packed, const std::string& name,
                       const std::function<bool(ByteView)>& is_wanted,
                       const ScanProgress& progress) {
  // The library itself refuses a frame whose window would take more than 128 MiB.
  const std::unique_ptr<ZSTD_DStream, std::size_t (*)(ZSTD_DStream*)> stream(ZSTD_createDStream(),
                                                                             ZSTD_freeDStream);
  if (!stream) throw std::bad_alloc();
  const auto packed_size = static_cast<double>(size_of(packed));
  ScratchFile scratch(name);
  Bytes input(ZSTD_DStreamInSize());
  Bytes output(unpacked_at_once);
  ZSTD_inBuffer from{input.data(), 0, 0};
  std::uint64_t taken = 0;
  for (bool is_first = true;; is_first = false) {
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    for (bool is_moving = true; is_moving && to.pos < to.size;) {
      if (from.pos == from.size) {
        from = {input.data(), read_at(packed, taken, std::as_writable_bytes(std::span(input))), 0};
        taken += from.size;
      }
      const std::size_t before = to.pos;
      const std::size_t result = ZSTD_decompressStream(stream.get(), &to, &from);
      if (ZSTD_isError(result) != 0)
        fail_to_read(name, fmt::format("it cannot be unpacked: {}", ZSTD_getErrorName(result)));
      is_moving = from.size != 0 || to.pos != before;
      progress("unpacking the core", static_cast<double>(taken) / packed_size);
    }
    const ByteView unpacked(output.data(), to.pos);
    scratch.append(unpacked);
    if (to.pos < to.size || (is_first && !is_wanted(unpacked))) return std::move(scratch).finish();
  }
}

}  // namespace heapspy
