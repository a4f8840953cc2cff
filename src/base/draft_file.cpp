#include "base/draft_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/random_seed.h"

namespace heapspy {

DraftFile::DraftFile(std::filesystem::path destination)
    : destination_(std::move(destination)),
      name_(destination_.parent_path() / fmt::format(".heapspy-{:x}", random_seed())) {
  // The draft for an existing file is private until it has that file's permissions.
  const mode_t mode = access(destination_.c_str(), F_OK) == 0 ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  file_ = Descriptor(open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

DraftFile::~DraftFile() {
  if (file_ && !is_committed_) unlink(name_.c_str());
}

bool DraftFile::copy_permissions(const struct stat& replaced) const {
  if (fchown(file_.get(), replaced.st_uid, replaced.st_gid) != 0) return false;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = lgetxattr(destination_.c_str(), access_list, list.data(), list.size());
  if (size > 0) return fsetxattr(file_.get(), access_list, list.data(), size, 0) == 0;
  fremovexattr(file_.get(), access_list);               // The folder may have handed one down.
  fchmod(file_.get(), replaced.st_mode & ACCESSPERMS);  // Some file systems have no modes.
  return true;
}

bool DraftFile::commit() {
  is_committed_ = rename(name_.c_str(), destination_.c_str()) == 0;
  return is_committed_;
}

}  // namespace heapspy
