heapspy_layer(probe USES base isa attach symbols unwind target runtime PUBLIC absl::flat_hash_set)
heapspy_keep_fields_apart(heapspy_probe)
file(GLOB traps CONFIGURE_DEPENDS trap/*.cpp)
target_sources(heapspy_probe PRIVATE ${traps})
if(NOT HEAPSPY_HAS_JUMPS)
  return()
endif()
file(GLOB jumps CONFIGURE_DEPENDS jump/*.cpp)
target_sources(heapspy_probe PRIVATE ${jumps})

# The stub's slow path runs inside the target: no library, no data of its own, no vector
# registers, and the same bytes at any address.
add_executable(heapspy_stub stub/slow_path.cpp)
target_include_directories(heapspy_stub PRIVATE
  ${PROJECT_BINARY_DIR}/layers/probe ${PROJECT_BINARY_DIR}/layers/base)
target_compile_options(heapspy_stub PRIVATE
  -O2 -ffreestanding -fpie -fvisibility=hidden -fno-exceptions -fno-rtti -fno-stack-protector
  -fno-asynchronous-unwind-tables -fno-jump-tables -fno-sanitize=all -mgeneral-regs-only
  -U_GLIBCXX_ASSERTIONS ${HEAPSPY_STUB_OPTIONS})
set(stub_script ${CMAKE_CURRENT_SOURCE_DIR}/stub/blob.ld)
target_link_options(heapspy_stub PRIVATE
  -nostdlib -static -fno-sanitize=all LINKER:--build-id=none LINKER:-T,${stub_script})
set_target_properties(heapspy_stub PROPERTIES LINK_DEPENDS ${stub_script})

set(blob ${CMAKE_CURRENT_BINARY_DIR}/stub.bin)
add_custom_command(OUTPUT ${blob} DEPENDS heapspy_stub
  COMMAND ${CMAKE_OBJCOPY} -O binary -j .text $<TARGET_FILE:heapspy_stub> ${blob})
set_source_files_properties(jump/stub_blob.cpp PROPERTIES
  OBJECT_DEPENDS ${blob} COMPILE_DEFINITIONS HEAPSPY_STUB_BLOB="${blob}")

# Clang would reject every header that so much as mentions long double.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND HEAPSPY_ARCH STREQUAL x86_64)
  target_compile_options(heapspy_stub PRIVATE -m80387)
endif()
