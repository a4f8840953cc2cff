# One small program for each behaviour, built as release software is.
function(heapspy_target name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer
                         $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf> ${ARGN})
  target_link_options(${name} PRIVATE -pthread)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT HEAPSPY_ARCH STREQUAL x86_64)
  list(FILTER sources EXCLUDE REGEX "/(odd_entries|generated_code|busy_releases)\\.cpp$")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  heapspy_target(${name} ${source})
endforeach()

enable_language(C)
heapspy_target(plain_leaker plain_leaker.c)
foreach(name plugin_a plugin_b)
  add_library(${name} MODULE plugin.c)
  target_compile_options(${name} PRIVATE -O2 -g)
  target_compile_definitions(${name} PRIVATE NAME=${name})
endforeach()
target_compile_options(allocator_calls PRIVATE -fsized-deallocation)
if(TARGET busy_releases)
  target_include_directories(busy_releases PRIVATE
    $<TARGET_PROPERTY:heapspy_probe,INCLUDE_DIRECTORIES>)
endif()

# The rest need libraries that an emulated machine lacks.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(handles SHARED handles.c)
target_compile_options(handles PRIVATE -O2 -fno-inline -fno-optimize-sibling-calls)
target_link_options(handles PRIVATE -s)
heapspy_target(library_user library_user.c)
target_link_libraries(library_user PRIVATE handles)

add_library(drip MODULE drip.c)
target_compile_options(drip PRIVATE -O2 -g)

heapspy_target(mixed_heap mixed_heap.c)
heapspy_target(large_blocks large_blocks.c)
heapspy_target(spare_allocator spare_allocator.c)
heapspy_target(one_block one_block.c)

add_library(mi_override MODULE mi_override.c)
target_compile_options(mi_override PRIVATE -O2 -g -fno-builtin)

# musl's allocator, for the programs that cannot be built with musl.
find_file(musl_archive libc.a PATHS /usr/lib/${HEAPSPY_ARCH}-linux-musl NO_DEFAULT_PATH)
if(musl_archive AND HEAPSPY_ARCH STREQUAL x86_64)
  set(musl_objects malloc.lo free.lo realloc.lo aligned_alloc.lo malloc_usable_size.lo memalign.lo
      posix_memalign.lo __lock.lo)
  # The archive has two members called free.lo. The second is mallocng's.
  add_custom_command(OUTPUT ${musl_objects} COMMAND ${CMAKE_AR} x ${musl_archive} ${musl_objects}
                     COMMAND ${CMAKE_AR} xN 2 ${musl_archive} free.lo DEPENDS ${musl_archive})
  set_source_files_properties(${musl_objects} PROPERTIES EXTERNAL_OBJECT TRUE)
  add_library(musl_malloc MODULE musl_malloc.c ${musl_objects})
  target_compile_options(musl_malloc PRIVATE -O2 -g -fno-builtin)
  # Of two C libraries, heapspy names the one at the lower address.
  target_link_options(musl_malloc PRIVATE -Wl,-Ttext-segment=0x200000000000)
endif()

if(NOT HEAPSPY_ALL_TESTS)
  return()
endif()

add_subdirectory(public)

pkg_check_modules(gobject REQUIRED IMPORTED_TARGET gobject-2.0)
heapspy_target(gobjects gobjects.c)
target_link_libraries(gobjects PRIVATE PkgConfig::gobject)
heapspy_target(low_heap low_heap.c -fno-pie)
target_link_libraries(low_heap PRIVATE PkgConfig::gobject -no-pie)

# For each Lua: a module, and programs that have the VM as a library and linked in.
foreach(lua lua5.1 lua5.4 luajit)
  pkg_check_modules(${lua} REQUIRED ${lua})
  add_library(${lua}_module MODULE lua_module.c)
  target_compile_options(${lua}_module PRIVATE -O2 -g)
  heapspy_target(${lua}_shared lua_host.c)
  heapspy_target(${lua}_linked lua_host.c)
  target_link_libraries(${lua}_shared PRIVATE ${${lua}_LIBRARIES})
  target_link_libraries(${lua}_linked PRIVATE -l:lib${${lua}_LIBRARIES}.a m -rdynamic -s)
  set_target_properties(${lua}_module PROPERTIES PREFIX "")
  foreach(name module shared linked)
    target_include_directories(${lua}_${name} SYSTEM PRIVATE ${${lua}_INCLUDE_DIRS})
  endforeach()
endforeach()
