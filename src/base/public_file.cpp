#include "base/public_file.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <utility>
#include <vector>

#include "base/file_id.h"

namespace heapspy {
namespace {

std::string path_to(const Descriptor& handle) {
  return fmt::format("/proc/self/fd/{}", handle.get());
}

Descriptor handle_in(const Descriptor& folder, const std::string& name) {
  return Descriptor(openat(folder.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

// An access list can deny one user what the mode gives to all others.
bool access_list_allows_all(const Descriptor& handle, mode_t right) {
  struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 256> entries;
  } list{};
  const ssize_t size =
      getxattr(path_to(handle).c_str(), "system.posix_acl_access", &list, sizeof list);
  if (size < 0) return errno == ENODATA || errno == ENOTSUP;
  return std::ranges::all_of(
      std::span(list.entries).first(size / sizeof(posix_acl_xattr_entry)),
      [&](const posix_acl_xattr_entry& entry) { return (le16toh(entry.e_perm) & right) != 0; });
}

// `right` is S_IROTH or S_IXOTH. The file's group has to have it too, as its members are not
// others.
bool allows_all(const Descriptor& handle, mode_t right) {
  const mode_t rights = right | right << 3;
  const auto status = status_of(handle);
  return status && (status->st_mode & rights) == rights && access_list_allows_all(handle, right);
}

// A chroot may lie in a closed folder. The root of a container has no folder above it.
bool is_way_to_root_public(const Descriptor& root) {
  for (Descriptor folder = handle_in(root, "."); allows_all(folder, S_IXOTH);) {
    Descriptor parent = handle_in(folder, "..");
    const auto here = status_of(folder);
    const auto above = status_of(parent);
    if (here && above && FileId::of(*here) == FileId::of(*above)) return true;
    folder = std::move(parent);
  }
  return false;
}

std::string read_link(const Descriptor& link) {
  std::string target(PATH_MAX, '\0');
  target.resize(std::max<ssize_t>(readlinkat(link.get(), "", target.data(), target.size()), 0));
  return target;
}

}  // namespace

Descriptor open_public_file(const Descriptor& root, const std::string& path) {
  if (path.size() >= PATH_MAX || !is_way_to_root_public(root)) return {};
  std::vector<Descriptor> folders;  // From below the root to where the walk stands.
  int links_left = 40;
  for (std::string rest = path; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (name == ".." && !folders.empty()) folders.pop_back();
    if (name.empty() || name == "." || name == "..") continue;

    Descriptor next = handle_in(folders.empty() ? root : folders.back(), name);
    const auto status = status_of(next);
    if (status && S_ISLNK(status->st_mode) && links_left-- > 0) {
      const std::string target = read_link(next);
      if (target.starts_with('/')) folders.clear();
      rest.insert(0, target + "/");
    } else if (status && S_ISDIR(status->st_mode) && allows_all(next, S_IXOTH)) {
      folders.push_back(std::move(next));
    } else {
      return rest.empty() && allows_all(next, S_IROTH)
                 ? Descriptor::open_regular(path_to(next), O_RDONLY)
                 : Descriptor();
    }
  }
  return {};
}

}  // namespace heapspy
