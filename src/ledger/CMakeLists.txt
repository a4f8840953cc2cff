heapspy_layer(ledger USES base PUBLIC absl::flat_hash_map)
