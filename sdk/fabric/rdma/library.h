#pragma once

// rdma-core, loaded on first use, so that one build serves machines with it and without. Only its headers are needed to
// build: what they define inline, such as posting and polling, calls the device's provider directly.

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "platform/fork.h"

namespace crowfly::fabric::rdma {

// Throws Error if the library or the function is missing.
void* find_function(const char* library, const char* name, const char* version);

template <class Signature>
class Function;

// Many of these take a lock of the whole process, so no fork happens during a call.
template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
 public:
  Function(const char* library, const char* name, const char* version)
      : address_(reinterpret_cast<Result (*)(Parameters...)>(find_function(library, name, version))) {}

  Result operator()(Parameters... arguments) const {
    const platform::NoFork no_fork;
    return address_(arguments...);
  }

 private:
  Result (*address_)(Parameters...);
};

// Each is asked for by version: libibverbs also has older functions of the same names, which take other structs.
struct Library {
  static constexpr const char* kVerbs = "libibverbs.so.1";
  static constexpr const char* kCm = "librdmacm.so.1";

  Function<decltype(ibv_is_fork_initialized)> fork_status{kVerbs, "ibv_is_fork_initialized", "IBVERBS_1.13"};
  Function<decltype(ibv_fork_init)> fork_init{kVerbs, "ibv_fork_init", "IBVERBS_1.1"};
  Function<decltype(ibv_open_device)> open_device{kVerbs, "ibv_open_device", "IBVERBS_1.1"};
  Function<decltype(ibv_alloc_pd)> alloc_pd{kVerbs, "ibv_alloc_pd", "IBVERBS_1.1"};
  Function<decltype(ibv_dealloc_pd)> dealloc_pd{kVerbs, "ibv_dealloc_pd", "IBVERBS_1.1"};
  Function<decltype(ibv_reg_mr)> reg_mr{kVerbs, "ibv_reg_mr", "IBVERBS_1.1"};
  Function<decltype(ibv_dereg_mr)> dereg_mr{kVerbs, "ibv_dereg_mr", "IBVERBS_1.1"};
  Function<decltype(ibv_create_comp_channel)> create_comp_channel{kVerbs, "ibv_create_comp_channel", "IBVERBS_1.0"};
  Function<decltype(ibv_destroy_comp_channel)> destroy_comp_channel{kVerbs, "ibv_destroy_comp_channel", "IBVERBS_1.0"};
  Function<decltype(ibv_create_cq)> create_cq{kVerbs, "ibv_create_cq", "IBVERBS_1.1"};
  Function<decltype(ibv_destroy_cq)> destroy_cq{kVerbs, "ibv_destroy_cq", "IBVERBS_1.1"};
  Function<decltype(ibv_get_cq_event)> get_cq_event{kVerbs, "ibv_get_cq_event", "IBVERBS_1.1"};
  Function<decltype(ibv_ack_cq_events)> ack_cq_events{kVerbs, "ibv_ack_cq_events", "IBVERBS_1.1"};
  Function<decltype(ibv_create_qp)> create_qp{kVerbs, "ibv_create_qp", "IBVERBS_1.1"};
  Function<decltype(ibv_modify_qp)> modify_qp{kVerbs, "ibv_modify_qp", "IBVERBS_1.1"};
  Function<decltype(ibv_destroy_qp)> destroy_qp{kVerbs, "ibv_destroy_qp", "IBVERBS_1.1"};
  Function<decltype(ibv_wc_status_str)> wc_status_str{kVerbs, "ibv_wc_status_str", "IBVERBS_1.1"};

  Function<decltype(rdma_create_event_channel)> create_event_channel{kCm, "rdma_create_event_channel", "RDMACM_1.0"};
  Function<decltype(rdma_destroy_event_channel)> destroy_event_channel{kCm, "rdma_destroy_event_channel", "RDMACM_1.0"};
  Function<decltype(rdma_get_cm_event)> get_cm_event{kCm, "rdma_get_cm_event", "RDMACM_1.0"};
  Function<decltype(rdma_ack_cm_event)> ack_cm_event{kCm, "rdma_ack_cm_event", "RDMACM_1.0"};
  Function<decltype(rdma_event_str)> event_str{kCm, "rdma_event_str", "RDMACM_1.0"};
  Function<decltype(rdma_create_id)> create_id{kCm, "rdma_create_id", "RDMACM_1.0"};
  Function<decltype(rdma_destroy_id)> destroy_id{kCm, "rdma_destroy_id", "RDMACM_1.0"};
  Function<decltype(rdma_bind_addr)> bind_addr{kCm, "rdma_bind_addr", "RDMACM_1.0"};
  Function<decltype(rdma_resolve_addr)> resolve_addr{kCm, "rdma_resolve_addr", "RDMACM_1.0"};
  Function<decltype(rdma_resolve_route)> resolve_route{kCm, "rdma_resolve_route", "RDMACM_1.0"};
  Function<decltype(rdma_init_qp_attr)> init_qp_attr{kCm, "rdma_init_qp_attr", "RDMACM_1.2"};
  Function<decltype(rdma_connect)> connect{kCm, "rdma_connect", "RDMACM_1.0"};
  Function<decltype(rdma_establish)> establish{kCm, "rdma_establish", "RDMACM_1.2"};
  Function<decltype(rdma_disconnect)> disconnect{kCm, "rdma_disconnect", "RDMACM_1.0"};
};

// Throws Error until rdma-core can be loaded, and never once it has been.
const Library& library();

}  // namespace crowfly::fabric::rdma
