crowfly_library(crowfly_fabric
  SOURCES address.cpp discovery.cpp fence.cpp host_nqn.cpp queue.cpp
          attached/attached_queue.cpp attached/sysfs.cpp
          block/block_queue.cpp block/device_file.cpp block/lane.cpp
          os/descriptor.cpp os/fork.cpp os/path.cpp os/process.cpp os/socket.cpp os/thread.cpp
          nvme/ana.cpp nvme/controller_queue.cpp nvme/handshake.cpp nvme/identity.cpp nvme/wire.cpp
          rdma/connection.cpp rdma/device.cpp rdma/library.cpp rdma/pinner.cpp rdma/rdma_link.cpp
          rdma/lasting_keys.cpp rdma/staging.cpp
          tcp/tcp_link.cpp tcp/outbox.cpp
  PUBLIC Threads::Threads
  PRIVATE Boost::url fmt::fmt ${CMAKE_DL_LIBS})
# Only their headers: libnvme supplies types, and rdma-core is loaded at run time.
target_include_directories(crowfly_fabric SYSTEM PUBLIC ${nvme_INCLUDE_DIRS} PRIVATE ${verbs_INCLUDE_DIRS})
