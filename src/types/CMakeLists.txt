heapspy_layer(types USES base symbols PRIVATE_USES isa
              PUBLIC absl::flat_hash_map absl::flat_hash_set)
