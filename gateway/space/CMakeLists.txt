crowfly_library(crowfly_space
  SOURCES arenas.cpp chore.cpp roll_call.cpp sweeper.cpp
  PUBLIC crowfly_catalog crowfly_engine
  PRIVATE spdlog::spdlog)
