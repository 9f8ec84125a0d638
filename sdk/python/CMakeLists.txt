execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER sources EXCLUDE REGEX own_openssl)
crowfly_units(units native ${sources})

# Split mode: this half uses only the stable ABI, so one build serves every later Python. The halves throw exceptions to
# each other, so libstdc++ must stay a shared library. BACKEND_PYPI becomes a macro, where clang-tidy would take the
# usual hyphen for a minus.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend STABLE_ABI_VERSION 3.11
  NB_SUPPRESS_WARNINGS ${units})
target_link_libraries(_native PRIVATE crowfly_client)
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(_native PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
if(CROWFLY_PORTABLE)
  target_sources(_native PRIVATE native/own_openssl.cpp)
  target_link_libraries(_native PRIVATE OpenSSL::Crypto)
endif()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION crowfly)
else()
  nanobind_extension(_native)  # Outside a wheel it is named for the Python that it was built with.
endif()
