#include "probe/jump/stub_blob.h"

#include "base/embedded_file.h"

namespace heapspy {

HEAPSPY_EMBED(stub_code, HEAPSPY_STUB_BLOB)

ByteView stub_blob() {
  return {reinterpret_cast<const std::uint8_t*>(stub_code().data()), stub_code().size()};
}

}  // namespace heapspy
