heapspy_layer(record USES base ledger PRIVATE ZLIB::ZLIB Threads::Threads)
