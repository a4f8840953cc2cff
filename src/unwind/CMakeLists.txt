heapspy_layer(unwind USES base isa symbols PUBLIC absl::flat_hash_map
              PRIVATE $<TARGET_NAME_IF_EXISTS:PkgConfig::libunwind>)
if(TARGET PkgConfig::libunwind)
  target_compile_definitions(heapspy_unwind PRIVATE HEAPSPY_HAS_LIBUNWIND)
endif()
