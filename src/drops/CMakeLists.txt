heapspy_layer(drops USES base isa attach symbols unwind target probe ledger types
              PUBLIC absl::flat_hash_map absl::flat_hash_set absl::btree)
