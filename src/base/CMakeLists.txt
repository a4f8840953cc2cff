heapspy_layer(base PUBLIC fmt::fmt ${ZYDIS_LIBRARY})
