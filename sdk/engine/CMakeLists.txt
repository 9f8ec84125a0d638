crowfly_library(crowfly_engine
  SOURCES blob_writer.cpp cached_read.cpp decryption.cpp dial.cpp engine.cpp link.cpp link_hedging.cpp read_job.cpp recovery.cpp
          shard_reader.cpp table_cache.cpp turns.cpp verification.cpp worker.cpp
  PUBLIC crowfly_layout crowfly_fabric Threads::Threads
  PRIVATE Boost::headers)
