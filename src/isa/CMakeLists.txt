heapspy_layer(isa USES base PUBLIC ${ZYDIS_LIBRARY})
