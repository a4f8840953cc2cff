heapspy_layer(analysis USES base symbols ledger record report)
