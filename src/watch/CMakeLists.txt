heapspy_layer(watch USES base attach symbols unwind target probe ledger scan snapshot holders record report analysis control)
