heapspy_layer(ledger USES base PUBLIC absl::flat_hash_map)
heapspy_keep_fields_apart(heapspy_ledger)
