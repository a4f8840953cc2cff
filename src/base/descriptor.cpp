#include "base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace heapspy {

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const int saved = errno;
  close(number_);
  errno = saved;
}

Descriptor Descriptor::open(const std::string& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY));
}

Descriptor Descriptor::open_regular(const std::string& path, int flags) {
  const Descriptor handle = open(path, O_PATH);
  struct stat status{};
  if (!handle || fstat(handle.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode)) {
    errno = EINVAL;
    return {};
  }
  return open("/proc/self/fd/" + std::to_string(handle.get()), flags | O_NONBLOCK);
}

bool Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    // Whoever shares an inherited descriptor may have made it non-blocking.
    if (written < 0 && errno == EAGAIN && (fcntl(number_, F_GETFL) & O_NONBLOCK) != 0) {
      pollfd room{number_, POLLOUT, 0};
      poll(&room, 1, -1);
      continue;
    }
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

Pipe Pipe::create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file = Descriptor::open(path, O_RDONLY);
  return file ? file.read_all() : std::nullopt;
}

std::optional<std::string> Descriptor::read_all() const {
  std::string content;
  std::array<char, 8192> buffer{};
  while (true) {
    const ssize_t count = read(number_, buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return std::nullopt;
    content.append(buffer.data(), count);
  }
}

}  // namespace heapspy
