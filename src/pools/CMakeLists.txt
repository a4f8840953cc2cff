heapspy_layer(pools USES base isa attach symbols unwind target ledger types holders drops)
