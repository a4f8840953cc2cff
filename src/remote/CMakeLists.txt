heapspy_layer(remote USES watch)
