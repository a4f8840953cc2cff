# One small program for each behaviour, built as release software is.
function(heapspy_target name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer
                         $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf> ${ARGN})
  target_link_options(${name} PRIVATE -pthread)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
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
