heapspy_layer(watch USES base attach symbols unwind target probe ledger scan record report analysis)
