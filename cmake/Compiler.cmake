set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# No NDEBUG: a broken precondition should stop a program that holds someone's only copy.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# GCC 12 reports overlap that cannot happen in std::string concatenation (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(CROWFLY_WERROR)
  add_compile_options(-Werror)
endif()
if(CROWFLY_SANITIZE)
  # GCC compiles instrumented code faster with -Og than with -O1, or even -O0.
  add_compile_options(-fsanitize=${CROWFLY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -Og)
  # Instrumented code trips these inside the standard library and Asio.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${CROWFLY_SANITIZE})
endif()
if(CROWFLY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -ffunction-sections -fdata-sections)
  # The library's own checks see an index past the end of a view or a string, which AddressSanitizer may not.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Clang objects to libstdc++ 12's own use of a deprecated function, in stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()
