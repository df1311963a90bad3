cmake_minimum_required(VERSION 3.21...3.31)
file(STRINGS src/convolt/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(convolt VERSION ${version} LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(MSVC)
  message(FATAL_ERROR "The kernels need GCC or Clang. On Windows, use cmake/zig.cmake as the toolchain.")
endif()
find_package(Threads REQUIRED)
option(CONVOLT_TEST_RUNNER "Build the program that tests drive under emulators and sanitizers")

add_library(convolt_options INTERFACE)
target_include_directories(convolt_options INTERFACE native)
# Kernels are unrolled by hand, so -O3 adds only build time. They also fuse their own
# multiply-adds: were the compiler to choose, two tile sizes could round differently.
target_compile_options(convolt_options INTERFACE
  $<$<CONFIG:Release>:-O2> -ffp-contract=off -Wall -Wextra)

add_library(convolt_core STATIC
  native/algorithms/algorithm.cpp
  native/algorithms/direct.cpp
  native/algorithms/direct_gradient.cpp
  native/algorithms/driver.cpp
  native/algorithms/fourier.cpp
  native/algorithms/gradient.cpp
  native/algorithms/guard.cpp
  native/algorithms/problem.cpp
  native/algorithms/quantized_direct.cpp
  native/algorithms/quantized_winograd.cpp
  native/algorithms/quantizer.cpp
  native/algorithms/scaled.cpp
  native/algorithms/tiling.cpp
  native/algorithms/window.cpp
  native/algorithms/winograd.cpp
  native/algorithms/winograd_gradient.cpp
  native/algorithms/winograd_tiles.cpp
  native/cost/direct.cpp
  native/cost/fourier.cpp
  native/cost/gradient.cpp
  native/cost/integers.cpp
  native/cost/model.cpp
  native/cost/rank.cpp
  native/cost/winograd.cpp
  native/filters/blocks.cpp
  native/filters/filter.cpp
  native/filters/passes.cpp
  native/kernels/instruction_sets.cpp
  native/platform/cpu.cpp
  native/platform/fingerprint.cpp
  native/platform/interrupt.cpp
  native/platform/memory.cpp
  native/platform/threads.cpp
  native/platform/work_stealing.cpp
  native/program/convolution.cpp
  native/program/operand.cpp
  native/program/prepared.cpp
  native/program/prepared_convolution.cpp
  native/program/prepared_map.cpp
  native/program/prepared_resample.cpp
  native/program/program.cpp
  native/program/weight_gradient.cpp
  native/routines/sampling.cpp
  native/routines/suppression.cpp)
target_link_libraries(convolt_core PUBLIC convolt_options Threads::Threads)
if(WIN32)
  target_sources(convolt_core PRIVATE native/platform/windows.cpp)
elseif(APPLE)
  target_sources(convolt_core PRIVATE native/platform/posix.cpp native/platform/macos.cpp)
else()
  target_sources(convolt_core PRIVATE native/platform/posix.cpp native/platform/linux.cpp)
endif()

# Only kernels.cpp and integers.cpp are ever compiled with wider instructions than the baseline.
function(add_kernels table source name)
  add_library(kernels_${table} OBJECT native/kernels/${source})
  target_link_libraries(kernels_${table} PRIVATE convolt_options)
  target_compile_options(kernels_${table} PRIVATE ${ARGN})
  target_compile_definitions(kernels_${table} PRIVATE
    CONVOLT_ISA=${table} CONVOLT_ISA_NAME="${name}" CONVOLT_SIMD_HEADER="simd/${name}.h")
  target_sources(convolt_core PRIVATE $<TARGET_OBJECTS:kernels_${table}>)
endfunction()

# DOT_PRODUCTS is followed by the options that those need beyond the set's own.
function(add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "DOT_PRODUCTS")
  set(options ${given_UNPARSED_ARGUMENTS})
  add_kernels(${name} kernels.cpp ${name} ${options})
  add_kernels(${name}_integers integers.cpp ${name} ${options})
  if(given_DOT_PRODUCTS)
    add_kernels(${name}_dot_integers integers.cpp ${name} ${options} ${given_DOT_PRODUCTS}
      -DCONVOLT_DOT_PRODUCTS)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512bw -mfma -mf16c DOT_PRODUCTS -mavx512vnni)
  add_instruction_set(avx2 -mavx2 -mfma -mf16c DOT_PRODUCTS -mavxvnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # GCC's scheduling before register allocation hoists loads until full tiles spill.
  # Apple's baseline has dot products already.
  add_instruction_set(neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>
    DOT_PRODUCTS $<$<NOT:$<PLATFORM_ID:Darwin>>:-march=armv8.2-a+dotprod>)
endif()
add_instruction_set(portable)

add_library(convolt SHARED native/c_api/conv.cpp)
add_library(convolt::convolt ALIAS convolt)
target_link_libraries(convolt PRIVATE convolt_core)
target_include_directories(convolt PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/native/include>)
if(WIN32)
  # A DLL would otherwise export all of the core.
  file(READ native/include/conv.h header)
  string(REGEX MATCHALL "conv[12]d_[a-z_]*fp[0-9]+" functions "${header}")
  list(JOIN functions "\n" functions)
  file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\nconvolt_last_error\n${functions}\n")
  target_sources(convolt PRIVATE ${PROJECT_BINARY_DIR}/exports.def)
elseif(NOT APPLE)
  # The pool's threads never end, so their code must outlive a dlclose.
  target_link_options(convolt PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/native/c_api/exports.map LINKER:-z,nodelete)
endif()
include(cmake/install.cmake)

if(CONVOLT_TEST_RUNNER)
  add_executable(runner tests/native/runner.cpp)
  target_link_libraries(runner PRIVATE convolt_core convolt)
  add_executable(pool_stress tests/native/pool_stress.cpp)
  target_link_libraries(pool_stress PRIVATE convolt_core)
endif()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer tests/native/fuzzer.cpp native/c_api/conv.cpp)
  target_link_libraries(fuzzer PRIVATE convolt_core -fsanitize=fuzzer)
endif()

if(SKBUILD OR nanobind_DIR)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
    ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE
    native/bindings/arrays.cpp
    native/bindings/convolution.cpp
    native/bindings/filter.cpp
    native/bindings/gil.cpp
    native/bindings/module.cpp
    native/bindings/program.cpp
    native/bindings/routines.cpp
    native/bindings/system.cpp)
  target_link_libraries(_core PRIVATE convolt_core)
  if(APPLE AND ZIG_TARGET)
    # Zig's linker makes no bundle, and cannot read nanobind's list of Python's symbols.
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
    set_target_properties(_core PROPERTIES LINK_OPTIONS "LINKER:-undefined,dynamic_lookup")
  endif()
  install(TARGETS _core LIBRARY DESTINATION convolt)
endif()
