heapspy_layer(holders USES base symbols unwind scan types)
