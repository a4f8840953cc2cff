# What all of heapspy's own code is built with. The programs that it watches in tests are not.
add_library(heapspy_options INTERFACE)
target_compile_definitions(heapspy_options INTERFACE NDEBUG)
if(HEAPSPY_STATIC)
  # libunwind's archive has a runtime for exceptions too. The compiler's has to be found first.
  target_link_options(heapspy_options INTERFACE
    -static -s LINKER:--gc-sections LINKER:-u,_Unwind_Resume -lgcc_eh)
endif()
if(HEAPSPY_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(heapspy_options INTERFACE ${sanitizers} -D_GLIBCXX_ASSERTIONS)
  target_link_options(heapspy_options INTERFACE ${sanitizers})
endif()

# Compiling a target's sources as one takes a fraction of the time. Switch this off for quick
# rebuilds while working on the code.
option(HEAPSPY_UNITY "Compile each layer as one file" ON)
function(heapspy_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HEAPSPY_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# For code that does little for each sample or block. It then compiles in half the time.
function(heapspy_optimise_less target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# For code that passes small structures along for each event. GCC would copy two fields with one
# load, which stalls if they have just been stored one by one.
function(heapspy_keep_fields_apart target)
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
endfunction()

# Makes the current folder the library heapspy_<name>. USES lists the layers that it includes, and
# PRIVATE_USES those that only its .cpp files do, which its own users then cannot see.
# scripts/check-layers holds every include to that. PUBLIC and PRIVATE are for other libraries.
# Headers in arch/<processor>/ are included as "<name>_arch/file.h".
function(heapspy_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 LAYER "" "" "USES;PRIVATE_USES;PUBLIC;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp arch/${HEAPSPY_ARCH}/*.cpp
       arch/${HEAPSPY_ARCH_FAMILY}/*.cpp)
  add_library(heapspy_${name} STATIC ${sources})
  heapspy_unite(heapspy_${name})

  set(includes ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${includes})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${includes}/${name} SYMBOLIC)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/arch/${HEAPSPY_ARCH})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/arch/${HEAPSPY_ARCH} ${includes}/${name}_arch
         SYMBOLIC)
  endif()
  target_include_directories(heapspy_${name} PUBLIC ${includes})

  list(TRANSFORM LAYER_USES PREPEND heapspy_)
  list(TRANSFORM LAYER_PRIVATE_USES PREPEND heapspy_)
  target_link_libraries(heapspy_${name} PUBLIC heapspy_options ${LAYER_USES} ${LAYER_PUBLIC}
                                        PRIVATE ${LAYER_PRIVATE_USES} ${LAYER_PRIVATE})
endfunction()
