#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace heapspy {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  // Empty on failure, with errno set.
  static Descriptor open(const std::string& path, int flags);

  // For a path that the target chose: never opens a device or a FIFO, which can block or act.
  static Descriptor open_regular(const std::string& path, int flags);

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  // False on failure, with errno set.
  bool write_all(std::string_view bytes) const;
  // From where it stands. Empty on failure, with errno set.
  std::optional<std::string> read_all() const;

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor output;
  Descriptor input;

  static Pipe create();
};

// For small files such as those in /proc. Empty on failure, with errno set.
std::optional<std::string> read_file(const std::string& path);

}  // namespace heapspy
