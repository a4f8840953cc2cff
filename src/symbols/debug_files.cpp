#include "symbols/debug_files.h"

#include <fcntl.h>
#include <fmt/core.h>

namespace heapspy {

std::shared_ptr<ElfImage> DebugFiles::find(const Module& module) const {
  const std::string id = module.image->build_id();
  if (id.size() < 4) return nullptr;
  const std::string path =
      fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
  auto image = ElfImage::open(Descriptor::open_regular(path, O_RDONLY));
  return image && image->build_id() == id ? image : nullptr;
}

}  // namespace heapspy
