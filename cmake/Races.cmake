# heapspy-races is heapspy under ThreadSanitizer, for scripts/test-races. To be quick to build, it
# compiles again only the layers in which the scan's thread can meet the main one, and borrows the
# others.
add_executable(heapspy-races EXCLUDE_FROM_ALL)
foreach(layer base attach symbols python target scan snapshot holders control watch)
  get_target_property(sources heapspy_${layer} SOURCES)
  target_sources(heapspy-races PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${layer})
  target_include_directories(heapspy-races PRIVATE
    $<TARGET_PROPERTY:heapspy_${layer},INCLUDE_DIRECTORIES>)
endforeach()
set_target_properties(heapspy-races PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXPORT_COMPILE_COMMANDS OFF)
target_precompile_headers(heapspy-races PRIVATE
  <algorithm> <chrono> <deque> <filesystem> <functional> <future> <map> <ranges> <set>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <fmt/format.h>)
target_compile_options(heapspy-races PRIVATE -O0 -w -fsanitize=thread)
target_link_options(heapspy-races PRIVATE -fsanitize=thread)
# The linker takes the first copy of an inline function, so the sanitized objects come first.
target_link_libraries(heapspy-races PRIVATE
  $<TARGET_OBJECTS:heapspy> $<TARGET_PROPERTY:heapspy,LINK_LIBRARIES>)
add_dependencies(heapspy-races heapspy)
