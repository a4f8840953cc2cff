# In order of dependency: each layer uses only those before it.
foreach(layer base attach symbols unwind probe ledger report watch cli)
  add_subdirectory(${layer})
endforeach()
