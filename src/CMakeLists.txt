# In order of dependency: each layer uses only those before it.
foreach(layer base isa attach symbols python unwind target runtime probe ledger scan snapshot types
              holders inspect drops pools record report analysis control watch serve live cli)
  add_subdirectory(${layer})
endforeach()

foreach(layer isa attach target snapshot drops pools report analysis control watch serve live)
  heapspy_optimise_less(heapspy_${layer})
endforeach()
heapspy_optimise_less(heapspy)
