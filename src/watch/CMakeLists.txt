heapspy_layer(watch USES base attach symbols unwind target python runtime probe ledger scan snapshot holders inspect drops pools record report analysis control)
