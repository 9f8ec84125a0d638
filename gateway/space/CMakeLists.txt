crowfly_library(crowfly_space
  SOURCES arenas.cpp chore.cpp epoch_keeper.cpp labelled_target.cpp pulse.cpp roll_call.cpp sweeper.cpp
          deallocator.cpp enroller.cpp fence_path.cpp fencer.cpp own_controllers.cpp roster.cpp targets.cpp
          device_news.cpp forgotten.cpp membership.cpp shortages.cpp stalls.cpp
  PUBLIC crowfly_catalog crowfly_engine
  PRIVATE spdlog::spdlog)
set_source_files_properties(membership.cpp PROPERTIES COMPILE_DEFINITIONS CROWFLY_VERSION="${PROJECT_VERSION}")
