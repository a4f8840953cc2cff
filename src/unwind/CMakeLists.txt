heapspy_layer(unwind USES base symbols PUBLIC absl::flat_hash_map
              PRIVATE $<TARGET_NAME_IF_EXISTS:PkgConfig::libunwind>)
