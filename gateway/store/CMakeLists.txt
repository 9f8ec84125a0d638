crowfly_library(crowfly_store
  SOURCES blob_upload.cpp blob_upload_moves.cpp buffers.cpp copy.cpp encryption.cpp filling.cpp lifecycle_runner.cpp
          mender.cpp multipart.cpp placed_blob.cpp read_leases.cpp repairer.cpp rollback_detector.cpp store.cpp
  PUBLIC crowfly_space
  PRIVATE crowfly_auth spdlog::spdlog)
