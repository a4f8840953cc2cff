# One small program for each behaviour, built as release software is.
function(heapspy_target name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer
                         $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf> ${ARGN})
  target_link_options(${name} PRIVATE -pthread)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT HEAPSPY_ARCH STREQUAL x86_64)
  list(FILTER sources EXCLUDE REGEX "/(odd_entries|generated_code)\\.cpp$")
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

# The rest need libraries that an emulated machine lacks.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

pkg_check_modules(gobject REQUIRED IMPORTED_TARGET gobject-2.0)
heapspy_target(gobjects gobjects.c)
target_link_libraries(gobjects PRIVATE PkgConfig::gobject)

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

add_library(drip MODULE drip.c)
target_compile_options(drip PRIVATE -O2 -g)
