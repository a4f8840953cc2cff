heapspy_layer(snapshot USES base attach symbols unwind target scan PRIVATE PkgConfig::libzstd)
