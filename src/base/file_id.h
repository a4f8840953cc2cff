#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/descriptor.h"

namespace heapspy {

// Tells files apart, whatever names, links or descriptors lead to them.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  static FileId of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  bool operator==(const FileId&) const = default;
};

// These are empty on failure, with errno set.
inline std::optional<struct stat> status_of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(status) : std::nullopt;
}

inline std::optional<struct stat> status_of(const Descriptor& file) {
  return status_of(file.get());
}

inline std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

// Of a symbolic link itself, if the path names one.
inline std::optional<struct stat> link_status_of(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

}  // namespace heapspy
