heapspy_layer(analysis USES base symbols ledger scan record report)
