cmake_minimum_required(VERSION 3.26)
project(hornbeam LANGUAGES CXX)

option(HORNBEAM_PYTHON "Build the Python extension module" ON)
option(HORNBEAM_CHECKS "Build check_core, which tests the core without Python" OFF)
option(HORNBEAM_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HORNBEAM_PRECOMPILE "Precompile standard headers, which is quicker but defeats ccache" OFF)
# Elsewhere a second libomp, beside scikit-learn's or PyTorch's, can crash or abort the process.
option(HORNBEAM_OPENMP "Run threads on OpenMP, and not on the core's own pool" ${LINUX})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Link-time optimisation could move code between the per-instruction-set objects.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "hornbeam needs GCC or Clang (on Windows, clang-cl) for vector extensions.")
endif()

# A fused multiply-add rounds differently, and trees must not depend on the instruction set.
if(MSVC)
  add_compile_options(/clang:-ffp-contract=off /clang:-fno-math-errno /clang:-O3)
else()
  add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # It reports each `omp simd` loop that it leaves scalar, as it does below -O2.
  add_compile_options(-Wno-pass-failed)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spills AVX registers with aligned moves, but on Windows it does not align the stack for them.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()
if(HORNBEAM_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(cpp)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/cpp/(bindings/[^/]*|kernels/target.cpp)$")
add_library(core STATIC ${core_sources})
if(HORNBEAM_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(core PUBLIC OpenMP::OpenMP_CXX)
else()
  find_package(Threads REQUIRED)
  target_link_libraries(core PUBLIC Threads::Threads)
  # Its `omp simd` loops need no runtime.
  set_property(SOURCE cpp/neighbors/kd_tree.cpp PROPERTY COMPILE_OPTIONS
    $<$<BOOL:${MSVC}>:/clang:>-fopenmp-simd)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC would copy small structs as vectors just after writing their fields, which stalls.
  set_property(SOURCE cpp/tree/build/batch_splitter.cpp cpp/tree/build/binary_splitter.cpp
    cpp/tree/build/builder.cpp cpp/tree/build/finish.cpp cpp/tree/split/batch_search.cpp
    cpp/tree/split/node_sums.cpp cpp/tree/split/split_search.cpp
    PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)
  # Otherwise it will not vectorise a loop that skips NaN.
  set_property(SOURCE cpp/bayes/naive_bayes.cpp PROPERTY COMPILE_OPTIONS -fno-trapping-math)
endif()
if(HORNBEAM_PRECOMPILE)
  target_precompile_headers(core PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <functional>
    <memory> <numeric> <span> <stdexcept> <string> <thread> <vector>)
  foreach(source IN LISTS core_sources)
    get_property(has_own_options SOURCE ${source} PROPERTY COMPILE_OPTIONS SET)
    set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ${has_own_options})
  endforeach()
endif()

# The kernels, once per instruction set, narrowest first. cpp/simd/cpu.cpp tests for these flags.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGET_IS_X86_64)
check_cxx_symbol_exists(__aarch64__ "" TARGET_IS_AARCH64)
set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
if(TARGET_IS_X86_64)
  set(instruction_sets baseline avx2 avx512)
elseif(TARGET_IS_AARCH64)
  set(instruction_sets neon)
else()
  set(instruction_sets baseline)
endif()
foreach(name IN LISTS instruction_sets)
  add_library(${name}_kernels OBJECT cpp/kernels/target.cpp)
  target_compile_options(${name}_kernels PRIVATE ${${name}_flags})
  target_compile_definitions(${name}_kernels PRIVATE
    HORNBEAM_TARGET="${name}" HORNBEAM_TABLE=${name}_kernels)
  target_sources(core PRIVATE $<TARGET_OBJECTS:${name}_kernels>)
  list(APPEND tables ${name}_kernels)
endforeach()
list(JOIN tables "," tables)
set_property(SOURCE cpp/kernels/dispatch.cpp PROPERTY COMPILE_DEFINITIONS "HORNBEAM_TABLES=${tables}")

if(HORNBEAM_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE core)
  target_compile_definitions(_core PRIVATE
    HORNBEAM_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
    HORNBEAM_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    # Each file would spend most of its time instantiating the same pybind11 templates.
    set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
  endif()
  if(HORNBEAM_SANITIZE)
    # Optimising instrumented pybind11 takes minutes, and the bindings do little work.
    target_compile_options(_core PRIVATE -O0)
  endif()
  install(TARGETS _core DESTINATION hornbeam)
endif()

if(HORNBEAM_CHECKS)
  add_executable(check_core tests/native/check_core.cpp)
  target_link_libraries(check_core PRIVATE core)
endif()
