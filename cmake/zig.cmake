# A toolchain of the Clang in PyPI's ziglang package, which brings the headers and libraries of every
# system along. It builds for Windows there. Elsewhere, name the target:
#
#   cmake --toolchain cmake/zig.cmake -DZIG_TARGET=aarch64-macos.11.0 -DZIG_PYTHON=python3
set(ZIG_TARGET x86_64-windows-gnu CACHE STRING "The CPU and the system, in Zig's words")
set(ZIG_PYTHON "${Python_EXECUTABLE}" CACHE STRING "A Python that has ziglang")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_TARGET ZIG_PYTHON)

if(NOT CMAKE_HOST_WIN32)
  string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${ZIG_TARGET})
  if(ZIG_TARGET MATCHES "-windows")
    set(CMAKE_SYSTEM_NAME Windows)
  elseif(ZIG_TARGET MATCHES "-macos")
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_INSTALL_NAME_TOOL true)  # CMake insists on one, which only installing would run
  else()
    message(FATAL_ERROR "ZIG_TARGET is ${ZIG_TARGET}, expected one for Windows or macOS")
  endif()
endif()

execute_process(COMMAND ${ZIG_PYTHON} -c "import ziglang; print(*ziglang.__path__, end='')"
  OUTPUT_VARIABLE zig_folder COMMAND_ERROR_IS_FATAL ANY)
find_program(ZIG zig PATHS ${zig_folder} NO_DEFAULT_PATH NO_CACHE REQUIRED)

# Without a target, Zig would use all the instructions of the CPU that it runs on.
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${ZIG_TARGET})
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>"
  "\"${ZIG}\" ar rcs <TARGET> <OBJECTS>")
set(CMAKE_RC_COMPILER ${ZIG})  # never run, but CMake wants one for Windows
# Zig adds debug information unless it is told not to, which doubles the time.
set(CMAKE_CXX_FLAGS_INIT -g0)
