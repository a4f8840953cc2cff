heapspy_layer(control USES base analysis PRIVATE_USES symbols)
