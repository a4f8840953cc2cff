heapspy_layer(scan USES base symbols python PUBLIC absl::flat_hash_map Threads::Threads)
file(GLOB walkers CONFIGURE_DEPENDS heaps/*/*.cpp)
target_sources(heapspy_scan PRIVATE ${walkers})
