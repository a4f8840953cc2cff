# HEAPSPY_ARCH names the folder in each arch/ that is built. What both kinds of ARM have in common
# is in a second one.
set(HEAPSPY_ARCH ${CMAKE_SYSTEM_PROCESSOR})
set(HEAPSPY_HAS_JUMPS ON)

# A 32-bit system may run on a 64-bit kernel.
if(HEAPSPY_ARCH MATCHES "^(arm|aarch64)" AND CMAKE_SIZEOF_VOID_P EQUAL 4)
  set(HEAPSPY_ARCH arm)
  set(HEAPSPY_ARCH_FAMILY arm_family)
  set(HEAPSPY_HAS_JUMPS OFF)
  # Sizes have 64 bits on every processor, so here each use of one as an index narrows it.
  add_compile_options(-Wno-conversion -Wno-psabi)
  # An address is an offset into /proc/PID/mem.
  add_compile_definitions(_FILE_OFFSET_BITS=64)
  # ARMv5 has no atomic instructions.
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -latomic")
elseif(HEAPSPY_ARCH STREQUAL aarch64)
  set(HEAPSPY_ARCH_FAMILY arm_family)
  add_compile_options(-Wno-psabi)
  # The tiny model has no adrp, which would tie the stub to a place in its page.
  set(HEAPSPY_STUB_OPTIONS -mcmodel=tiny -ffixed-x18 -mbranch-protection=none -mno-outline-atomics)
elseif(NOT HEAPSPY_ARCH STREQUAL x86_64)
  message(FATAL_ERROR "heapspy does not support ${HEAPSPY_ARCH} processors")
endif()
