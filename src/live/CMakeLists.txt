heapspy_layer(live USES base report control PRIVATE PkgConfig::ncursesw)
