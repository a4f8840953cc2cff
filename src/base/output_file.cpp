#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/descriptor.h"
#include "base/error.h"

namespace heapspy {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int code) {
  const std::string name = path == "-" ? "standard output" : "'" + path + "'";
  throw UsageError("cannot write " + name + ": " + errno_text(code));
}

std::optional<mode_t> mode_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) return status.st_mode;
  if (errno != ENOENT) fail_to_write(path, errno);
  return std::nullopt;
}

mode_t default_mode() {
  const mode_t mask = umask(0);
  umask(mask);
  return DEFFILEMODE & ~mask;
}

// A file beside the destination that vanishes unless it is committed.
class Draft {
 public:
  explicit Draft(const std::string& path) : path_(path) {
    // Renaming over a symbolic link would replace the link.
    std::error_code unresolved;
    destination_ = std::filesystem::weakly_canonical(path, unresolved);
    if (unresolved) destination_ = path;
    name_ = destination_.parent_path() / ".heapspy-XXXXXX";
    file_ = Descriptor(mkostemp(name_.data(), O_CLOEXEC));
    if (!file_) fail_to_write(path, errno);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!name_.empty()) unlink(name_.c_str());
  }

  const Descriptor& file() const { return file_; }

  void commit(mode_t mode) {
    fchmod(file_.get(), mode & ACCESSPERMS);  // Some file systems have no modes.
    if (fsync(file_.get()) != 0 || rename(name_.c_str(), destination_.c_str()) != 0) {
      fail_to_write(path_, errno);
    }
    name_.clear();
  }

 private:
  std::string path_;
  std::filesystem::path destination_;
  std::string name_;
  Descriptor file_;
};

void write_buffered(const Descriptor& file, const std::string& path,
                    const std::function<void(const Writer&)>& produce) {
  constexpr std::size_t flush_size = 65536;
  std::string buffer;
  const auto flush = [&] {
    if (!file.write_all(buffer)) fail_to_write(path, errno);
    buffer.clear();
  };
  produce([&](std::string_view piece) {
    buffer += piece;
    if (buffer.size() >= flush_size) flush();
  });
  flush();
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (is_standard_output()) return;
  if (path_.empty()) fail_to_write(path_, ENOENT);
  const std::optional<mode_t> mode = mode_of(path_);
  if (path_.ends_with('/') || (mode && S_ISDIR(*mode))) fail_to_write(path_, EISDIR);
  if (mode && access(path_.c_str(), W_OK) != 0) fail_to_write(path_, errno);
  if (!mode || S_ISREG(*mode)) const Draft trial(path_);
}

void OutputFile::write(const std::function<void(const Writer&)>& produce) const {
  const std::optional<mode_t> mode = is_standard_output() ? S_IFIFO : mode_of(path_);
  if (mode && !S_ISREG(*mode)) {
    const Descriptor stream =
        is_standard_output() ? Descriptor(dup(STDOUT_FILENO)) : Descriptor::open(path_, O_WRONLY);
    if (!stream) fail_to_write(path_, errno);
    write_buffered(stream, path_, produce);
    return;
  }
  Draft draft(path_);
  write_buffered(draft.file(), path_, produce);
  draft.commit(mode.value_or(default_mode()));
}

}  // namespace heapspy
