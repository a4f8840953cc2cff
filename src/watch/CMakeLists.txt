heapspy_layer(watch USES base attach symbols unwind target python runtime probe ledger scan snapshot holders inspect drops record report analysis control)
