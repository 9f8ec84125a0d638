#include "sdk/fabric/rdma/connection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <climits>
#include <cstring>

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
      return fmt::format("the connection failed with {} (status {})", library().event_str(event.event), event.status);
  }
}

void stop_blocking(int descriptor) {
  if (fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0)
    platform::throw_system_error("cannot make an RDMA channel non-blocking");
}

int milliseconds_until(platform::Clock::time_point deadline) {
  return std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(deadline - platform::Clock::now()).count(), 1,
                             INT_MAX);
}

}  // namespace

// The kernel ends a connection when the last copy of this descriptor closes.
rdma_event_channel* Connection::open_event_channel() {
  const platform::NoFork no_fork;
  if (rdma_event_channel* channel = library().create_event_channel()) {
    platform::withhold_from_children(channel->fd);
    return channel;
  }
  if (errno != ENODEV && errno != ENOENT && errno != ENOSYS)
    platform::throw_system_error("cannot open /dev/infiniband/rdma_cm");
  throw Error("this machine has no RDMA device; check `rdma link` and /dev/infiniband, or use nvme+tcp");
}

void Connection::close_event_channel(rdma_event_channel* channel) {
  const platform::NoFork no_fork;
  platform::stop_withholding(channel->fd);
  library().destroy_event_channel(channel);
}

Connection::Connection(const LinkRequest& request) : event_channel_(open_event_channel()) {
  stop_blocking(event_channel_->fd);
  rdma_cm_id* id = nullptr;
  if (library().create_id(event_channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0)
    platform::throw_system_error("cannot use RDMA");
  id_.reset(id);

  platform::Endpoint endpoint = request.endpoint;
  if (library().resolve_addr(id, nullptr, endpoint.address(), milliseconds_until(request.deadline)) != 0) {
    platform::throw_system_error("no RDMA device has a route to the target");
  }
  await(RDMA_CM_EVENT_ADDR_RESOLVED, request);
  if (library().resolve_route(id, milliseconds_until(request.deadline)) != 0) {
    platform::throw_system_error("no RDMA device has a route to the target");
  }
  await(RDMA_CM_EVENT_ROUTE_RESOLVED, request);

  ibv_context* context = own_context(*id);
  domain_.reset(made(library().alloc_pd(context), "cannot make a protection domain"), Releaser<&Library::dealloc_pd>());
  completion_channel_.reset(made(library().create_comp_channel(context), "cannot make a completion channel"));
  stop_blocking(completion_channel_->fd);
  completion_queue_.reset(made(library().create_cq(context, 2 * request.entries, nullptr, completion_channel_.get(), 0),
                               "cannot make a completion queue"));
  if (const int code = ibv_req_notify_cq(completion_queue_.get(), 0))
    platform::throw_system_error("cannot arm a queue", code);

  ibv_qp_init_attr attributes{
      .send_cq = completion_queue_.get(),
      .recv_cq = completion_queue_.get(),
      .cap = {.max_send_wr = request.entries, .max_recv_wr = request.entries, .max_send_sge = 2, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  queue_pair_.reset(made(library().create_qp(domain(), &attributes), "cannot make a queue pair"));
  move_to(IBV_QPS_INIT);
}

// librdmacm does this itself only for queue pairs on its own context.
void Connection::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  if (library().init_qp_attr(id_.get(), &attributes, &mask) != 0)
    platform::throw_system_error("cannot set up a queue pair");
  if (const int code = library().modify_qp(queue_pair_.get(), &attributes, mask)) {
    platform::throw_system_error("cannot set up a queue pair", code);
  }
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
                             .rnr_retry_count = kMostRetries,
                             .qp_num = queue_pair_->qp_num};
  if (library().connect(id_.get(), &parameters) != 0) platform::throw_system_error("cannot connect");
  // On iWARP the kernel readies the queue pair and ends the handshake.
  const bool is_iwarp = id_->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
  const ConnectReply reply =
      reply_in(*await(is_iwarp ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, request));
  if (!is_iwarp) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
    if (library().establish(id_.get()) != 0) platform::throw_system_error("cannot connect");
  }
  if (reply.format != 0 || reply.value < 2) throw Error("what listens there does not answer as an NVMe/RDMA target");
  return std::min<uint32_t>(request.entries, reply.value);
}

void Connection::add_send(uint64_t work_id, ibv_sge message, ibv_sge data) {
  sends_.push_back({{.wr_id = work_id, .num_sge = data.length > 0 ? 2 : 1, .opcode = IBV_WR_SEND}, {message, data}});
}

void Connection::add_receive(uint64_t work_id, ibv_sge room) {
  receives_.push_back({{.wr_id = work_id, .num_sge = 1}, {room}});
}

void Connection::post() {
  const auto post_all = [this](auto& works, auto verb, const char* otherwise) {
    if (works.empty()) return;
    for (size_t index = 0; index < works.size(); ++index) {
      works[index].request.sg_list = works[index].pieces.data();
      if (index > 0) works[index - 1].request.next = &works[index].request;
    }
    auto* refused = &works.front().request;
    const int code = verb(queue_pair_.get(), &works.front().request, &refused);
    works.clear();
    if (code != 0) platform::throw_system_error(otherwise, code);
  };
  post_all(receives_, ibv_post_recv, "cannot post a receive");
  post_all(sends_, ibv_post_send, "cannot send a command");
}

// The queue is armed once for each event taken, so at most one event is ever waiting.
void Connection::rearm() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (library().get_cq_event(completion_channel_.get(), &queue, &context) != 0) {
    if (errno == EAGAIN || errno == EINTR) return;
    platform::throw_system_error("cannot read the completion channel");
  }
  library().ack_cq_events(queue, 1);
  if (const int code = ibv_req_notify_cq(queue, 0)) platform::throw_system_error("cannot arm a queue", code);
}

std::span<const ibv_wc> Connection::take_completions(std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(completion_queue_.get(), static_cast<int>(room.size()), room.data());
  if (count < 0) throw Error("cannot read the completion queue");
  return room.first(count);
}

void Connection::check_still_connected() {
  if (const Event event = next_event()) throw Error(describe(*event));
}

void Connection::close() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  library().modify_qp(queue_pair_.get(), &attributes, IBV_QP_STATE);
  library().disconnect(id_.get());
  queue_pair_.reset();
}

Connection::Event Connection::next_event() {
  rdma_cm_event* event = nullptr;
  if (library().get_cm_event(event_channel_.get(), &event) == 0) return Event(event);
  if (errno != EAGAIN && errno != EINTR) platform::throw_system_error("cannot read the connection's events");
  return nullptr;
}

Connection::Event Connection::await(rdma_cm_event_type expected, const LinkRequest& request) {
  for (;;) {
    Event event = next_event();
    if (event && event->event != expected) throw Error(describe(*event));
    if (event) return event;
    if (!platform::wait_for(event_channel_->fd, POLLIN, request.deadline, request.stop)) {
      throw Error("timed out connecting over RDMA; check the address and route");
    }
  }
}

}  // namespace crowfly::fabric::rdma
