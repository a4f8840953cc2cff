heapspy_layer(base PUBLIC ${FMT_LIBRARY} ${ZYDIS_LIBRARY})
