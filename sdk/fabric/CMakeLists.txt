crowfly_library(crowfly_fabric
  FOLDERS attached block nvme rdma tcp
  PUBLIC crowfly_platform
  PRIVATE Boost::url fmt::fmt ${CMAKE_DL_LIBS})
# Only their headers: libnvme supplies types, and rdma-core is loaded at run time.
target_include_directories(crowfly_fabric SYSTEM PUBLIC ${nvme_INCLUDE_DIRS} PRIVATE ${verbs_INCLUDE_DIRS})
