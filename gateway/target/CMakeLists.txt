crowfly_library(crowfly_target
  SOURCES admin_commands.cpp connection.cpp controllers.cpp discovery.cpp flusher.cpp locked_file.cpp pacer.cpp
          stream.cpp target.cpp volume.cpp
  PRIVATE crowfly_fabric fmt::fmt)
target_compile_definitions(crowfly_target PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

add_executable(crowfly-target main.cpp)
target_link_libraries(crowfly-target PRIVATE crowfly_target crowfly_fabric CLI11::CLI11 fmt::fmt)
target_compile_definitions(crowfly-target PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
