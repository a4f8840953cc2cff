heapspy_layer(live USES report watch PRIVATE_USES base PRIVATE PkgConfig::ncursesw)
