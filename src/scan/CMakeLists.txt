heapspy_layer(scan USES base PUBLIC absl::flat_hash_map)
