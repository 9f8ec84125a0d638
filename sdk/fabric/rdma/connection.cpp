#include "sdk/fabric/rdma/connection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <mutex>

namespace crowfly::fabric::rdma {
namespace {

// The private data of the connection manager's messages.
struct ConnectRequest {
  uint16_t format = 0;
  uint16_t queue_id = 0;
  uint16_t receive_entries = 0;
  uint16_t send_entries_less_one = 0;
  uint16_t controller_id = 0;
  std::array<uint8_t, 22> reserved{};
};
static_assert(sizeof(ConnectRequest) == 32);

struct ConnectReply {
  uint16_t format = 0;
  uint16_t value = 0;  // The target's queue size if it accepts, and its reason if it rejects.
};
static_assert(sizeof(ConnectReply) == 4);

constexpr int kRejectedByApplication = 28;
constexpr uint8_t kMostRetries = 7;

ConnectReply reply_in(const rdma_cm_event& event) {
  ConnectReply reply;
  const rdma_conn_param& parameters = event.param.conn;
  if (parameters.private_data != nullptr && parameters.private_data_len >= sizeof reply) {
    std::memcpy(&reply, parameters.private_data, sizeof reply);
  }
  return reply;
}

std::string describe(const rdma_cm_event& event) {
  switch (event.event) {
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return "no RDMA device has a route to the target; check `rdma link`, or use nvme+tcp";
    case RDMA_CM_EVENT_UNREACHABLE:
      return "the target does not answer over RDMA; check its address and the network";
    case RDMA_CM_EVENT_REJECTED:
      if (event.status != kRejectedByApplication) {
        return "connection refused; check that the target is running and listens there for RDMA";
      }
      return fmt::format("the target rejected the queue with NVMe/RDMA status {}", reply_in(event).value);
    case RDMA_CM_EVENT_DISCONNECTED:
      return "the target closed the connection";
    default:
      return fmt::format("the connection failed with {} (status {})", rdma_event_str(event.event), event.status);
  }
}

void stop_blocking(int descriptor) {
  if (fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0) throw_system_error("cannot make an RDMA channel non-blocking");
}

int milliseconds_until(Clock::time_point deadline) {
  return std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count(), 1, INT_MAX);
}

rdma_event_channel* open_event_channel() {
  // On kernels before 5.12, a fork would otherwise part the process from its pinned pages.
  static std::once_flag once;
  std::call_once(once, [] {
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
  });
  rdma_event_channel* channel = rdma_create_event_channel();
  if (channel != nullptr) return channel;
  if (errno != ENODEV && errno != ENOENT && errno != ENOSYS) throw_system_error("cannot open /dev/infiniband/rdma_cm");
  throw Error("this machine has no RDMA device; check `rdma link` and /dev/infiniband, or use nvme+tcp");
}

}  // namespace

Connection::Connection(const LinkRequest& request) : event_channel_(open_event_channel()) {
  stop_blocking(event_channel_->fd);
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(event_channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0) throw_system_error("cannot use RDMA");
  id_.reset(id);

  Endpoint endpoint = request.endpoint;
  if (rdma_resolve_addr(id, nullptr, endpoint.address(), milliseconds_until(request.deadline)) != 0) {
    throw_system_error("no RDMA device has a route to the target");
  }
  await(RDMA_CM_EVENT_ADDR_RESOLVED, request.deadline);
  if (rdma_resolve_route(id, milliseconds_until(request.deadline)) != 0) {
    throw_system_error("no RDMA device has a route to the target");
  }
  await(RDMA_CM_EVENT_ROUTE_RESOLVED, request.deadline);

  domain_.reset(made(ibv_alloc_pd(id->verbs), "cannot make a protection domain"));
  completion_channel_.reset(made(ibv_create_comp_channel(id->verbs), "cannot make a completion channel"));
  stop_blocking(completion_channel_->fd);
  completion_queue_.reset(made(ibv_create_cq(id->verbs, 2 * request.entries, nullptr, completion_channel_.get(), 0),
                               "cannot make a completion queue"));
  if (const int code = ibv_req_notify_cq(completion_queue_.get(), 0)) throw_system_error("cannot arm a queue", code);

  ibv_qp_init_attr attributes{
      .send_cq = completion_queue_.get(),
      .recv_cq = completion_queue_.get(),
      .cap = {.max_send_wr = request.entries, .max_recv_wr = request.entries, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  queue_pair_.reset(made(rdma_create_qp(id, domain(), &attributes) == 0 ? id : nullptr, "cannot make a queue pair"));
}

uint32_t Connection::establish(const LinkRequest& request) {
  const ConnectRequest greeting{.queue_id = request.queue_id,
                                .receive_entries = static_cast<uint16_t>(request.entries),
                                .send_entries_less_one = static_cast<uint16_t>(request.entries - 1),
                                .controller_id = request.queue_id == 0 ? uint16_t{0} : request.controller_id};
  rdma_conn_param parameters{.private_data = &greeting,
                             .private_data_len = sizeof greeting,
                             .responder_resources = RDMA_MAX_RESP_RES,
                             .flow_control = 1,
                             .retry_count = kMostRetries,
                             .rnr_retry_count = kMostRetries};
  if (rdma_connect(id_.get(), &parameters) != 0) throw_system_error("cannot connect");
  const ConnectReply reply = reply_in(*await(RDMA_CM_EVENT_ESTABLISHED, request.deadline));
  if (reply.format != 0 || reply.value < 2) throw Error("what listens there does not answer as an NVMe/RDMA target");
  return std::min<uint32_t>(request.entries, reply.value);
}

void Connection::post_send(uint64_t work_id, ibv_sge message) {
  ibv_send_wr work{.wr_id = work_id, .sg_list = &message, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_send_wr* refused = nullptr;
  if (const int code = ibv_post_send(id_->qp, &work, &refused)) throw_system_error("cannot send a command", code);
}

void Connection::post_receive(uint64_t work_id, ibv_sge room) {
  ibv_recv_wr work{.wr_id = work_id, .sg_list = &room, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int code = ibv_post_recv(id_->qp, &work, &refused)) throw_system_error("cannot post a receive", code);
}

// The queue is armed once for each event taken, so at most one event is ever waiting.
void Connection::rearm() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(completion_channel_.get(), &queue, &context) != 0) {
    if (errno == EAGAIN || errno == EINTR) return;
    throw_system_error("cannot read the completion channel");
  }
  ibv_ack_cq_events(queue, 1);
  if (const int code = ibv_req_notify_cq(queue, 0)) throw_system_error("cannot arm a queue", code);
}

std::span<const ibv_wc> Connection::take_completions(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(completion_queue_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) throw Error("cannot read the completion queue");
  return room.first(count);
}

void Connection::check_still_connected() {
  if (const Event event = next_event()) throw Error(describe(*event));
}

void Connection::end_queue_pair(rdma_cm_id* id) {
  rdma_disconnect(id);
  rdma_destroy_qp(id);
}

Connection::Event Connection::next_event() {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(event_channel_.get(), &event) == 0) return Event(event);
  if (errno != EAGAIN && errno != EINTR) throw_system_error("cannot read the connection's events");
  return nullptr;
}

Connection::Event Connection::await(rdma_cm_event_type expected, Clock::time_point deadline) {
  for (;;) {
    Event event = next_event();
    if (event && event->event != expected) throw Error(describe(*event));
    if (event) return event;
    if (!wait_for(event_channel_->fd, POLLIN, deadline)) {
      throw Error("timed out connecting over RDMA; check the address and route");
    }
  }
}

}  // namespace crowfly::fabric::rdma
