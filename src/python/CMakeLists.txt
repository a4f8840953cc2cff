heapspy_layer(python USES base symbols PUBLIC absl::flat_hash_map)
