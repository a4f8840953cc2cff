heapspy_layer(record USES base ledger scan PRIVATE ZLIB::ZLIB Threads::Threads)
