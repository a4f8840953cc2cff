# In order of dependency: each layer uses only those before it.
foreach(layer base attach symbols unwind probe ledger scan report watch live cli)
  add_subdirectory(${layer})
endforeach()
