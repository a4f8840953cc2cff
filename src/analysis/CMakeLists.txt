heapspy_layer(analysis USES base symbols ledger record report PRIVATE_USES types)
