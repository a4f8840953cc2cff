heapspy_layer(attach USES base isa)
