heapspy_layer(base PUBLIC ${FMT_LIBRARY} PRIVATE Iconv::Iconv)
