# In order of dependency: each layer uses only those before it.
foreach(layer base attach symbols unwind runtime probe ledger scan record report watch remote serve live cli)
  add_subdirectory(${layer})
endforeach()
