find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
heapspy_unite(unit_tests)
heapspy_optimise_less(unit_tests)
target_link_libraries(unit_tests PRIVATE heapspy_watch frozen_evidence PkgConfig::libzstd GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE
  REPORT_SCHEMA="${PROJECT_SOURCE_DIR}/docs/report.schema.json"
  SAMPLE_REPORT="${PROJECT_SOURCE_DIR}/tests/samples/report-1.json"
  SAMPLE_RECORDING="${PROJECT_SOURCE_DIR}/tests/samples/recording-1.rec"
  FROZEN_CORPUS="${PROJECT_SOURCE_DIR}/tests/corpus"
  SAMPLE_PROGRAM="$<TARGET_FILE:deep_stacks>")
add_dependencies(unit_tests deep_stacks)
if(TARGET musl_malloc)
  target_compile_definitions(unit_tests PRIVATE MIXED_HEAP="$<TARGET_FILE:mixed_heap>"
    MUSL_MALLOC="$<TARGET_FILE:musl_malloc>" MI_OVERRIDE="$<TARGET_FILE:mi_override>")
  add_dependencies(unit_tests mixed_heap musl_malloc mi_override)
endif()

# One library, as each compiler makes it.
set(sites ${PROJECT_SOURCE_DIR}/tests/targets/typed/allocation_sites.cpp)
set(compilers g++)
if(HEAPSPY_ALL_TESTS)
  list(APPEND compilers clang++ clang++-22)
endif()
foreach(compiler ${compilers})
  foreach(level O0 O2)
    set(library ${CMAKE_CURRENT_BINARY_DIR}/sites-${compiler}-${level}.so)
    add_custom_command(OUTPUT ${library} DEPENDS ${sites}
      COMMAND ${compiler} -${level} -g -fomit-frame-pointer -fPIC -shared -o ${library} ${sites})
    target_sources(unit_tests PRIVATE ${library})
    list(APPEND builds "\"${compiler}-${level}\"")
  endforeach()
endforeach()
list(JOIN builds , builds)
target_compile_definitions(unit_tests PRIVATE ALLOCATION_SITES="${CMAKE_CURRENT_BINARY_DIR}/sites-"
                                              ALLOCATION_SITE_BUILDS=${builds})

include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST TEST_FILTER "-Invariants.*"
  PROPERTIES TIMEOUT 120)
# These share one process, since reading the corpus takes most of their time.
add_test(NAME Invariants COMMAND unit_tests --gtest_filter=Invariants.*)
set_tests_properties(Invariants PROPERTIES TIMEOUT 240)
