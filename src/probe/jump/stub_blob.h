#pragma once

#include "base/memory_reader.h"

namespace heapspy {

// The machine code of stub/slow_path.cpp, entry point first. It runs at any address.
ByteView stub_blob();

}  // namespace heapspy
