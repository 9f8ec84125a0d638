#include "sdk/engine/engine.h"

#include <cassert>
#include <ctime>

#include "sdk/engine/countdown.h"
#include "sdk/engine/page_cache_source.h"
#include "sdk/engine/read_job.h"
#include "sdk/engine/table_cache.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {

layout::Instant boot_time() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

Engine::Engine(const Options& options) : tables_(std::make_unique<TableCache>()) {
  assert(options.threads > 0);
  for (size_t i = 0; i < options.threads; ++i) workers_.push_back(std::make_unique<Worker>(options, i));
}

Engine::~Engine() = default;

void Engine::set_devices(const protocol::DeviceList& list) {
  for (const auto& worker : workers_) worker->post([&worker = *worker, list] { worker.set_devices(list); });
}

void Engine::read(std::shared_ptr<const layout::Layout> layout, uint64_t offset, std::span<std::byte> destination,
                  Done done, std::stop_token stop, const Share& share) {
  const Read only{layout.get(), offset, destination};
  read({&only, 1}, std::move(layout), std::move(done), std::move(stop), share);
}

void Engine::read_stored(const StoredRead& read, Done done) {
  for (const auto& worker : workers_) {
    if (worker->is_this_thread()) return worker->read_stored(read, std::move(done));
  }
  Worker& worker = *workers_[turn_++ % workers_.size()];
  worker.post([&worker, read, done = std::move(done)] { worker.read_stored(read, done); });
}

bool Engine::read_cached(const layout::Layout& layout, uint64_t offset, std::span<std::byte> destination) {
  PageCacheSource source(workers_);
  return read_inline({&layout, offset, destination}, source, *tables_);
}

void Engine::open_channel(layout::DeviceId device,
                          std::function<void(std::shared_ptr<Channel>, std::exception_ptr)> opened) {
  Worker& worker = writer_of(device, workers_);
  worker.post([&worker, device, opened = std::move(opened)] { worker.open_channel(device, opened); });
}

void Engine::set_priority(uint32_t priority) {
  for (const auto& worker : workers_) worker->set_priority(priority);
}

Traffic Engine::traffic() const {
  Traffic total;
  for (const auto& worker : workers_) {
    total.rdma_bytes += worker->bytes_moved(fabric::Transport::rdma);
    total.tcp_bytes += worker->bytes_moved(fabric::Transport::tcp);
    total.block_bytes += worker->bytes_moved(fabric::Transport::block);
    total.recovered_bytes += worker->bytes_recovered();
    total.steered_bytes += worker->bytes_steered();
    total.hedged_bytes += worker->bytes_hedged();
    total.attached_bytes += worker->bytes_moved(fabric::Transport::attached);
  }
  return total;
}

void Channel::send(Io io) {
  io.channel = shared_from_this();
  worker_.post([&worker = worker_, device = controller_.device, io = std::move(io)]() mutable {
    worker.enqueue(device, std::move(io));
  });
}

void Channel::write(uint64_t offset_bytes, std::span<const std::byte> blocks, const Share& share,
                    std::atomic<bool>& in_doubt, Done done) {
  send({.opcode = fabric::Opcode::write,
        .offset_bytes = offset_bytes,
        .data = {const_cast<std::byte*>(blocks.data()), blocks.size()},
        .done = std::move(done),
        .share = share,
        .in_doubt = &in_doubt});
}

void Channel::write_first(uint64_t offset_bytes, std::span<const std::byte> blocks, std::atomic<bool>* in_doubt,
                          Done done) {
  send({.opcode = fabric::Opcode::write,
        .offset_bytes = offset_bytes,
        .data = {const_cast<std::byte*>(blocks.data()), blocks.size()},
        .done = std::move(done),
        .in_doubt = in_doubt,
        .goes_first = true});
}

void Channel::read_first(uint64_t offset_bytes, std::span<std::byte> blocks, Done done) {
  send({.offset_bytes = offset_bytes, .data = blocks, .done = std::move(done), .goes_first = true});
}

void Channel::flush(Done done, bool pings) {
  if (!pings) return send({.opcode = fabric::Opcode::flush, .done = std::move(done)});
  const auto both = std::make_shared<Countdown>(2, std::move(done));
  const auto end_step = [both](const std::exception_ptr& error) { both->end_step(error); };
  send({.opcode = fabric::Opcode::flush, .done = end_step});
  ping(end_step);
}

void Channel::deallocate(const layout::Extent& extent, Done done) {
  Io io{.opcode = fabric::Opcode::deallocate, .offset_bytes = extent.offset_bytes(), .done = std::move(done)};
  io.deallocated_bytes = extent.blocks * layout::kBlockBytes;
  send(std::move(io));
}

void Channel::ping(Done done) { send(Io::ping(std::move(done))); }

void Channel::sample(uint64_t choice, Done done) {
  const uint64_t block = layout::kLabelAreaBlocks + choice % (blocks_ - 2 * layout::kLabelAreaBlocks);
  const auto room = std::make_shared<layout::LabelBlock>();
  send({.offset_bytes = block * layout::kBlockBytes, .data = *room, .done = std::move(done), .storage = room});
}

void Channel::close() {
  broken_ = true;
  worker_.post([channel = shared_from_this()] { channel->worker_.close_channel(*channel); });
}

}  // namespace crowfly::engine
