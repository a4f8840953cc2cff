heapspy_layer(target USES base attach symbols unwind)
