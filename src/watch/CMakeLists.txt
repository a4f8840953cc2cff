heapspy_layer(watch USES base attach symbols unwind probe ledger scan record report)
