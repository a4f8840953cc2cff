#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

#include "base/descriptor.h"

namespace heapspy {

// A new file beside its destination, which vanishes unless it is committed. What returns false has
// set errno.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path destination);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  // Empty if the folder takes no new file.
  const Descriptor& file() const { return file_; }
  // Gives the draft the owner, group, mode and access list of the file that it is to replace.
  bool copy_permissions(const struct stat& replaced) const;
  // Renames the draft over the destination.
  bool commit();

 private:
  std::filesystem::path destination_;
  std::string name_;
  Descriptor file_;
  bool is_committed_ = false;
};

}  // namespace heapspy
