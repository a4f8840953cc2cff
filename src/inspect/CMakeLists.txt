heapspy_layer(inspect USES base python scan types holders)
