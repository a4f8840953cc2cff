heapspy_layer(symbols USES base PUBLIC PkgConfig::libdw
              PRIVATE PkgConfig::liblzma ${IBERTY_LIBRARY} Threads::Threads)
