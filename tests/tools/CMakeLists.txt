add_executable(time_unwinders time_unwinders.cpp)
target_compile_options(time_unwinders PRIVATE -fno-omit-frame-pointer)
target_link_libraries(time_unwinders PRIVATE heapspy_probe)

# For scripts/holder-accuracy.
enable_language(C)
add_library(allocation_log MODULE allocation_log.c)
target_link_libraries(allocation_log PRIVATE ${CMAKE_DL_LIBS})

add_executable(block_types block_types.cpp)
heapspy_optimise_less(block_types)
target_link_libraries(block_types PRIVATE heapspy_holders heapspy_snapshot)

# For the frozen corpus.
add_library(frozen_evidence STATIC frozen_evidence.cpp)
heapspy_optimise_less(frozen_evidence)
target_include_directories(frozen_evidence INTERFACE .)
target_link_libraries(frozen_evidence PUBLIC heapspy_analysis
                      PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_executable(evidence evidence.cpp)
heapspy_optimise_less(evidence)
target_link_libraries(evidence PRIVATE frozen_evidence)
