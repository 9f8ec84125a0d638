#pragma once

#include <array>
#include <span>
#include <vector>

#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/rdma/verbs.h"

namespace crowfly::fabric::rdma {

// A Reliable Connection with one completion queue. Every call throws Error, and only the first two block.
class Connection {
 public:
  // Finds the route and makes the queue pair, so that receives can be posted before establish().
  explicit Connection(const LinkRequest& request);

  // Returns the queue size that the target granted, at most the one asked for.
  uint32_t establish(const LinkRequest& request);

  ibv_pd* domain() const { return domain_.get(); }
  const std::shared_ptr<ibv_pd>& shared_domain() const { return domain_; }
  // These two take effect at post(), which rings each doorbell once. `data` may be empty.
  void add_send(uint64_t work_id, ibv_sge message, ibv_sge data);
  void add_receive(uint64_t work_id, ibv_sge room);
  void post();

  // Makes completion_descriptor() quiet until the next completion. Follow it with take_completions() until none is
  // left.
  void rearm();
  std::span<const ibv_wc> take_completions(std::span<ibv_wc> room);
  int completion_descriptor() const { return completion_channel_->fd; }

  void check_still_connected();
  int event_descriptor() const { return event_channel_->fd; }

  // From its return, the device touches no buffer on this connection's behalf.
  void close();

 private:
  using Event = Owned<rdma_cm_event, &Library::ack_cm_event>;

  template <class Request>
  struct Work {
    Request request;
    std::array<ibv_sge, 2> pieces;
  };

  static rdma_event_channel* open_event_channel();
  static void close_event_channel(rdma_event_channel* channel);
  void move_to(ibv_qp_state state);
  Event next_event();
  Event await(rdma_cm_event_type expected, const LinkRequest& request);

  Owned<rdma_event_channel, close_event_channel> event_channel_;
  Owned<rdma_cm_id, &Library::destroy_id> id_;
  std::shared_ptr<ibv_pd> domain_;  // Its own, so that no other target can use its keys.
  Owned<ibv_comp_channel, &Library::destroy_comp_channel> completion_channel_;
  Owned<ibv_cq, &Library::destroy_cq> completion_queue_;
  Owned<ibv_qp, &Library::destroy_qp> queue_pair_;
  std::vector<Work<ibv_send_wr>> sends_;
  std::vector<Work<ibv_recv_wr>> receives_;
};

}  // namespace crowfly::fabric::rdma
