heapspy_layer(runtime USES base isa symbols python unwind PUBLIC absl::flat_hash_set)

# The layouts in there are those of 64-bit builds, and frames are placed by reading x86-64 code.
if(HEAPSPY_ARCH STREQUAL x86_64)
  file(GLOB machines CONFIGURE_DEPENDS lua/*.cpp cpython/*.cpp)
  target_sources(heapspy_runtime PRIVATE ${machines})
endif()
