find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS
  native/batches.cpp native/blocking.cpp native/client.cpp native/errors.cpp native/memory.cpp native/module.cpp
  native/reading.cpp native/writing.cpp)
target_link_libraries(_native PRIVATE crowfly_client)
target_compile_options(nanobind-static PRIVATE -Wno-shadow)
