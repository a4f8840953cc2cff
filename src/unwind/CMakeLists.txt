heapspy_layer(unwind USES base symbols PUBLIC absl::flat_hash_map PRIVATE PkgConfig::libunwind)
