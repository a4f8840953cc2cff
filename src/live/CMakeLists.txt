heapspy_layer(live USES watch PRIVATE PkgConfig::ncursesw)
