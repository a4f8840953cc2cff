heapspy_layer(symbols USES base PUBLIC PkgConfig::libdw PRIVATE ${IBERTY_LIBRARY})
