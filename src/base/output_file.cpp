#include "base/output_file.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/text.h"

namespace heapspy {
namespace {

std::string folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool is_same_file(const std::optional<struct stat>& one, const std::optional<struct stat>& other) {
  return one && other && FileId::of(*one) == FileId::of(*other);
}

std::uint32_t file_system_of(const std::string& path) {
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 ? static_cast<std::uint32_t>(system.f_type) : 0;
}

// Writing to such a file gives the kernel an order.
bool is_kernel_setting(const std::string& path) {
  constexpr std::array<std::uint32_t, 6> systems = {PROC_SUPER_MAGIC,   SYSFS_MAGIC,
                                                    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
                                                    DEBUGFS_MAGIC,      TRACEFS_MAGIC};
  return std::ranges::find(systems, file_system_of(path)) != systems.end();
}

bool is_elf_file(const std::string& path) {
  std::string start(SELFMAG, '\0');
  const Descriptor file = Descriptor::open_regular(path, O_RDONLY);
  return read(file.get(), start.data(), start.size()) == SELFMAG && start == ELFMAG;
}

// N, for any spelling of /proc/self/fd/N.
std::optional<int> own_descriptor_at(const std::string& path) {
  std::error_code unknown;
  const auto folder = std::filesystem::canonical(folder_of(path), unknown);
  const bool is_own =
      !unknown && (folder == std::filesystem::canonical("/proc/self/fd", unknown) ||
                   folder == std::filesystem::canonical("/proc/thread-self/fd", unknown));
  return is_own ? parse_integer<int>(base_name(path)) : std::nullopt;
}

// Empty for one of heapspy's own. Those close on exec, which an inherited descriptor cannot.
std::optional<int> inherited_access(int descriptor) {
  if (fcntl(descriptor, F_GETFD) != 0) return std::nullopt;
  return fcntl(descriptor, F_GETFL) & O_ACCMODE;
}

// The lowest descriptor that was redirected to the file. Beyond the standard ones, a descriptor
// that reads too is rather a lock, or what mkstemp has left open.
std::optional<int> inherited_writer_of(const struct stat& file) {
  std::error_code unknown;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unknown)) {
    const int number = parse_integer<int>(base_name(entry.path().native())).value_or(-1);
    const auto access = inherited_access(number);
    const bool is_standard = number == STDOUT_FILENO || number == STDERR_FILENO;
    if ((access == O_WRONLY || (is_standard && access == O_RDWR)) &&
        is_same_file(file, status_of(number)))
      return number;
  }
  return std::nullopt;
}

// The rule of fs.protected_symlinks, which not every machine has switched on: in a folder such as
// /tmp, anyone can leave a link or a FIFO under the name that root is about to use.
bool is_planted(const std::string& path, const struct stat& entry) {
  constexpr mode_t shared = S_ISVTX | S_IWOTH;
  const auto folder = status_of(folder_of(path));
  return folder && (folder->st_mode & shared) == shared && entry.st_uid != geteuid() &&
         entry.st_uid != folder->st_uid;
}

}  // namespace

OutputFile::OutputFile(std::string name) : name_(std::move(name)), path_(name_) {
  if (name_ == "-") {
    descriptor_ = STDOUT_FILENO;
  } else {
    follow_links();
    if (descriptor_ && inherited_access(*descriptor_).value_or(O_RDONLY) == O_RDONLY)
      fail("it is not open for writing");
  }
  status_ = descriptor_ ? status_of(*descriptor_) : status_of(path_);
  if (!status_ && !descriptor_) {
    if (errno != ENOENT || name_.empty()) fail(errno_text(errno));
    if (path_.ends_with('/')) fail(errno_text(EISDIR));
    if (const DraftFile trial(path_); !trial.file()) fail(errno_text(errno));
    return;
  }
  if (!descriptor_ && !S_ISCHR(status_->st_mode)) descriptor_ = inherited_writer_of(*status_);
  is_stream_ |= descriptor_ || !S_ISREG(status_->st_mode);
  if (!descriptor_) check_existing(status_->st_mode);
}

OutputFile OutputFile::exactly_at(const std::string& path) {
  OutputFile file;
  file.name_ = file.path_ = path;
  return file;
}

// Renaming over a symbolic link would replace the link.
void OutputFile::follow_links() {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    descriptor_ = own_descriptor_at(path_);
    const auto link = link_status_of(path_);
    if (descriptor_ || !link || !S_ISLNK(link->st_mode)) return;
    // A link in /proc stands for a file that another process has open, not for a name.
    is_stream_ = file_system_of(folder_of(path_)) == PROC_SUPER_MAGIC;
    if (is_stream_) return;
    if (is_planted(path_, *link)) fail("it is another user's link in a shared folder");
    std::error_code error;
    path_ =
        std::filesystem::path(path_).parent_path() / std::filesystem::read_symlink(path_, error);
    if (error) fail(error.message());
  }
  fail(errno_text(ELOOP));
}

void OutputFile::check_existing(mode_t mode) const {
  if (S_ISDIR(mode)) fail(errno_text(EISDIR));
  if (S_ISBLK(mode)) fail("it is a disk");
  if (S_ISREG(mode) && is_kernel_setting(path_)) fail("it is one of the kernel's own files");
  // Any such file may turn out to be an input: a library that is loaded later, or a debug file.
  if (is_elf_file(path_)) fail("it is a program, a library or a core file");
  if (S_ISFIFO(mode) && is_planted(path_, *status_))
    fail("it is another user's FIFO in a shared folder");
  // A FIFO's reader would take a trial's close for the end.
  const bool is_writable = S_ISFIFO(mode) ? access(path_.c_str(), W_OK) == 0
                                          : bool(Descriptor::open(path_, O_WRONLY | O_NONBLOCK));
  if (!is_writable) fail(errno_text(errno));
}

bool OutputFile::is_standard_output() const {
  return descriptor_ == STDOUT_FILENO;
}

bool OutputFile::is_terminal() const {
  return status_ && S_ISCHR(status_->st_mode) && isatty(open_stream(IfUnread::fail).get()) != 0;
}

std::optional<FileId> OutputFile::existing_file() const {
  return status_ && S_ISREG(status_->st_mode) ? std::optional(FileId::of(*status_)) : std::nullopt;
}

bool OutputFile::is_same_as(const OutputFile& other) const {
  if (status_ || other.status_)
    return is_same_file(status_, other.status_) && !S_ISCHR(status_->st_mode);
  return base_name(path_) == base_name(other.path_) &&
         is_same_file(status_of(folder_of(path_)), status_of(folder_of(other.path_)));
}

void OutputFile::fail(std::string_view why) const {
  throw UsageError(name_ == "-" ? fmt::format("cannot write standard output: {}", why)
                                : fmt::format("cannot write '{}': {}", name_, why));
}

Descriptor OutputFile::open_stream(IfUnread if_unread) const {
  constexpr int milliseconds = 20;
  while (true) {
    // A copy shares its position with the other writers, and a socket cannot be opened anew.
    Descriptor stream = descriptor_ ? Descriptor(fcntl(*descriptor_, F_DUPFD_CLOEXEC, 0))
                                    : Descriptor::open(path_, O_WRONLY | O_APPEND | O_NONBLOCK);
    if (stream && !descriptor_ && !is_same_file(status_, status_of(stream)))
      fail("it is no longer the same file");
    if (stream) return stream;
    if (errno != ENXIO || !S_ISFIFO(status_->st_mode)) fail(errno_text(errno));
    // A blocking open would be restarted after a signal, which poll never is.
    if (if_unread == IfUnread::fail || poll(nullptr, 0, milliseconds) != 0)
      fail("nothing is reading it");
  }
}

Descriptor OutputFile::open_to_append() const {
  if (is_stream_) return open_stream(IfUnread::wait);
  Descriptor file(
      open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE));
  if (!file) fail(errno_text(errno));
  return file;
}

void OutputFile::write(const Producer& produce, IfUnread if_unread) const {
  if (is_stream_) {
    write_to(open_stream(if_unread), produce);
    return;
  }
  auto old = link_status_of(path_);
  if (old && !S_ISREG(old->st_mode)) old.reset();
  if (!replace(old, produce)) overwrite(produce);
}

void OutputFile::write_to(const Descriptor& file, const Producer& produce) const {
  constexpr std::size_t flush_size = 65536;
  std::string buffer;
  const auto flush = [&] {
    if (!file.write_all(buffer)) fail(errno_text(errno));
    buffer.clear();
  };
  produce([&](std::string_view piece) {
    buffer += piece;
    if (buffer.size() >= flush_size) flush();
  });
  flush();
}

// False if the old file has to stay: it is a mount point, its folder is closed, or a new file could
// not be given to its owner.
bool OutputFile::replace(const std::optional<struct stat>& old, const Producer& produce) const {
  DraftFile draft(path_);
  if (draft.file() && (!old || draft.copy_permissions(*old))) {
    write_to(draft.file(), produce);
    if (fsync(draft.file().get()) != 0) fail(errno_text(errno));
    if (draft.commit()) return true;
  }
  if (!old) fail(errno_text(errno));
  return false;
}

// The document is made and its room reserved first, so that a full disk leaves the old content.
void OutputFile::overwrite(const Producer& produce) const {
  std::string document;
  produce([&](std::string_view piece) { document += piece; });
  const auto size = static_cast<off_t>(document.size());
  const Descriptor file = Descriptor::open(path_, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file || (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno == ENOSPC) ||
      !file.write_all(document) || ftruncate(file.get(), size) != 0 || fsync(file.get()) != 0)
    fail(errno_text(errno));
}

}  // namespace heapspy
