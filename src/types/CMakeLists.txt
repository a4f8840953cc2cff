heapspy_layer(types USES base symbols PUBLIC absl::flat_hash_map absl::flat_hash_set)
