heapspy_layer(snapshot USES base attach symbols python unwind target scan PRIVATE PkgConfig::libzstd)
