heapspy_layer(holders USES base symbols unwind python scan types)
