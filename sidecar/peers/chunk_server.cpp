#include "sidecar/peers/chunk_server.h"

#include <spdlog/spdlog.h>

#include <deque>
#include <future>

#include "platform/error.h"
#include "sdk/client/sidecar/local_socket.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::sidecar {
namespace {

using client::Poller;
using protocol::ChunkAnswer;
using protocol::ChunkQuery;

constexpr size_t kMostConnections = 2'048;
constexpr int kTicksToShakeHands = std::chrono::seconds(5) / Poller::kTick;
// A client that has stopped reading holds buffers that others are waiting for.
constexpr int kMostStalledTicks = std::chrono::seconds(1) / Poller::kTick;
constexpr int kSendBufferBytes = 2 << 20;

// Two sizes, so that many small reads can be in flight in little memory. The counts are for all the threads.
constexpr std::array<size_t, 2> kBufferBytes{128 << 10, layout::kMaxTransferBytes};
constexpr std::array<size_t, 2> kBufferCounts{48, 16};
constexpr size_t kLeastBuffers = 4;

}  // namespace

// One thread's buffers of one size, and the connections that take turns at them.
struct ChunkServer::Buffers {
  size_t count = 0;
  size_t lent = 0;
  bool is_closed = false;
  std::vector<engine::AlignedBytes> free;
  std::deque<std::shared_ptr<Connection>> waiting;
};

struct ChunkServer::Thread {
  void serve_waiting();

  std::array<Buffers, kBufferBytes.size()> buffers;
  Poller poller;
};

class ChunkServer::Connection final : public Poller::Socket, public std::enable_shared_from_this<Connection> {
 public:
  Connection(ChunkServer& server, Thread& thread, platform::Descriptor socket) : server_(server), thread_(thread) {
    stream_.emplace(std::move(socket), server.options_.binding,
                    std::bind_front(&PoolAccess::key_with_identity, &server.pools_));
    ++server_.connections_;
  }
  ~Connection() override { --server_.connections_; }

  int descriptor() const { return stream_->descriptor(); }

  void advance() override {
    try {
      if (!stream_ || !stream_->shake_hands()) return;
      receive();
      send();
    } catch (const std::runtime_error& error) {
      if (stream_->was_refused()) server_.refusals_.Increment();
      close(error.what());
    }
    thread_.serve_waiting();
  }

  void tick() override {
    if (!stream_) return;
    if (!stream_->is_open()) {
      if (++idle_ticks_ > kTicksToShakeHands) close("it did not finish the handshake");
      return;
    }
    idle_ticks_ = outbox_.empty() ? 0 : idle_ticks_ + 1;
    const bool others_wait =
        std::ranges::any_of(thread_.buffers, [](const Buffers& one) { return !one.waiting.empty(); });
    if (idle_ticks_ > kMostStalledTicks && others_wait) close("it has stopped reading");
    if (stream_ && !server_.pools_.of_key(stream_->key())) close("its key is no longer good");
    thread_.serve_waiting();
  }

  // Its turn has come, and a buffer of that size is free.
  void start_read(size_t size) {
    Line& line = lines_[size];
    line.is_waiting = false;
    if (!stream_) return;
    const ChunkQuery query = line.queries.front();
    line.queries.pop_front();
    const bool fails_fast = query.kind == ChunkQuery::Kind::read_or_fail_fast;
    const auto answer = std::make_shared<Answer>(Answer{query.tag, fails_fast, size, lend(size)});
    answer->body = {answer->buffer.get() + layout::kBlockBytes, query.range.bytes};
    wait_for_a_buffer(size);
    server_.note_read(+1);
    auto done = [self = shared_from_this(), answer](const std::exception_ptr& error) mutable {
      Poller& poller = self->thread_.poller;
      poller.post([self = std::move(self), answer, error] { self->end_read(std::move(*answer), error); });
    };
    const PoolAccess::PoolPtr pool = pool_for(query.range);
    if (!pool) {
      return done(
          std::make_exception_ptr(engine::Error(engine::Fault::unknown_device, query.range.device, "not in its pool")));
    }
    engine::StoredRead read{query.range, answer->body, fails_fast, server_.stop_.get_token()};
    read.range.cluster = pool->cluster;
    server_.cache_.fetch(read, {pool->context->devices.engine(), server_.options_.peers}, std::move(done));
  }

 private:
  // The reads that want one size of buffer.
  struct Line {
    std::deque<ChunkQuery> queries;
    size_t held = 0;
    bool is_waiting = false;
  };

  // Its head goes just before its body, in the buffer's first block, so that one write sends both.
  struct Answer {
    uint32_t tag = 0;
    bool fails_fast = false;
    size_t size = 0;
    engine::AlignedBytes buffer;
    std::span<std::byte> body;
    std::span<const std::byte> unsent;
  };

  PoolAccess::PoolPtr pool_for(const engine::ChunkRange& range) const {
    PoolAccess::PoolPtr pool = server_.pools_.of_key(stream_->key());
    return pool && pool->has(range.device) ? pool : nullptr;
  }

  void receive() {
    while (const size_t count = stream_->read(std::span(inbox_).subspan(inbox_bytes_))) {
      inbox_bytes_ += count;
      if (inbox_bytes_ < inbox_.size()) continue;
      inbox_bytes_ = 0;
      take(ChunkQuery::decode(inbox_));
    }
  }

  void take(ChunkQuery query) {
    if (query.kind == ChunkQuery::Kind::ping) {
      owes_pong_ = true;
    } else if (query.kind != ChunkQuery::Kind::discard) {
      if (++unanswered_ > protocol::kMaxChunkReads) throw platform::Error("it has too many reads in flight");
      const size_t size = query.range.bytes <= kBufferBytes[0] ? 0 : 1;
      lines_[size].queries.push_back(query);
      wait_for_a_buffer(size);
    } else if (const PoolAccess::PoolPtr pool = pool_for(query.range)) {
      query.range.cluster = pool->cluster;
      server_.cache_.discard(query.range, server_.options_.peers);
    }
  }

  void wait_for_a_buffer(size_t size) {
    Line& line = lines_[size];
    Buffers& buffers = thread_.buffers[size];
    if (line.is_waiting || line.queries.empty() || line.held >= buffers.count - buffers.count / 4) return;
    line.is_waiting = true;
    buffers.waiting.push_back(shared_from_this());
  }

  engine::AlignedBytes lend(size_t size) {
    Buffers& buffers = thread_.buffers[size];
    ++buffers.lent;
    ++lines_[size].held;
    if (buffers.free.empty()) return engine::aligned_bytes(layout::kBlockBytes + kBufferBytes[size]);
    engine::AlignedBytes buffer = std::move(buffers.free.back());
    buffers.free.pop_back();
    return buffer;
  }

  void give_back(Answer answer) {
    Buffers& buffers = thread_.buffers[answer.size];
    buffers.free.push_back(std::move(answer.buffer));
    --buffers.lent;
    --lines_[answer.size].held;
    --unanswered_;
    wait_for_a_buffer(answer.size);
  }

  void end_read(Answer answer, const std::exception_ptr& error) {
    ChunkAnswer head{ChunkAnswer::Kind::bytes, answer.tag};
    if (error) {
      const engine::Fault fault = engine::error_in(error).fault();
      head.kind = fault == engine::Fault::slow ? ChunkAnswer::Kind::slow : ChunkAnswer::Kind::failed;
      // A restart moves an embedded device to another port. One that redundancy covers is not worth asking about.
      const bool may_have_moved = fault == engine::Fault::unreachable && !answer.fails_fast;
      if (may_have_moved || fault == engine::Fault::unknown_device || fault == engine::Fault::wrong_device)
        server_.pools_.refresh_soon();
      answer.body = answer.body.first(0);
    }
    const ChunkAnswer::Wire wire = head.encode();
    std::byte* const start = answer.body.data() - wire.size();
    std::copy_n(wire.begin(), wire.size(), start);
    answer.unsent = {start, wire.size() + answer.body.size()};
    server_.served_bytes_.Increment(static_cast<double>(answer.body.size()));
    stream_ ? outbox_.push_back(std::move(answer)) : give_back(std::move(answer));
    advance();
    server_.note_read(-1);
  }

  void send() {
    static const ChunkAnswer::Wire kPong = ChunkAnswer{}.encode();
    for (;;) {
      // Ahead of all but an answer that has begun.
      if (unsent_ == nullptr && std::exchange(owes_pong_, false)) {
        pong_ = kPong;
        unsent_ = &pong_;
      }
      if (unsent_ == nullptr && outbox_.empty()) return;
      if (unsent_ == nullptr) unsent_ = &outbox_.front().unsent;
      const size_t written = stream_->write(*unsent_);
      if (written == 0) return;
      idle_ticks_ = 0;
      *unsent_ = unsent_->subspan(written);
      if (!unsent_->empty() || std::exchange(unsent_, nullptr) == &pong_) continue;
      give_back(std::move(outbox_.front()));
      outbox_.pop_front();
    }
  }

  void close(const char* cause) {
    spdlog::debug("closed a connection to the cache: {}", cause);
    thread_.poller.unwatch(stream_->descriptor());
    stream_.reset();
    for (Line& line : lines_) line.queries.clear();
    for (Answer& answer : std::exchange(outbox_, {})) give_back(std::move(answer));
  }

  ChunkServer& server_;
  Thread& thread_;
  std::optional<client::PoolStream> stream_;  // Until it is closed.
  ChunkQuery::Wire inbox_{};
  size_t inbox_bytes_ = 0;
  std::array<Line, kBufferBytes.size()> lines_;
  size_t unanswered_ = 0;
  std::deque<Answer> outbox_;
  bool owes_pong_ = false;
  std::span<const std::byte> pong_;
  std::span<const std::byte>* unsent_ = nullptr;  // Of the message that has begun.
  int idle_ticks_ = 0;
};

void ChunkServer::Thread::serve_waiting() {
  for (size_t size = 0; size < buffers.size(); ++size) {
    for (Buffers& same = buffers[size]; !same.is_closed && same.lent < same.count && !same.waiting.empty();) {
      const std::shared_ptr<Connection> next = std::move(same.waiting.front());
      same.waiting.pop_front();
      next->start_read(size);
    }
  }
}

class ChunkServer::Listener final : public Poller::Socket {
 public:
  Listener(ChunkServer& server, platform::Descriptor socket) : server_(server), socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  void tick() override { advance(); }  // In case descriptors had run out.

  void advance() override {
    while (!server_.stop_.stop_requested()) {
      const int accepted = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (accepted < 0) return;
      const auto socket = std::make_shared<platform::Descriptor>(accepted, "cannot accept");
      if (server_.connections_ >= kMostConnections ||
          !(server_.options_.admits_other_users || client::is_own_user(*socket))) {
        server_.refusals_.Increment();
        continue;
      }
      Thread& thread = *server_.threads_[turn_++ % server_.threads_.size()];
      thread.poller.post([&server = server_, &thread, socket] { hand_over(server, thread, std::move(*socket)); });
    }
  }

 private:
  static void hand_over(ChunkServer& server, Thread& thread, platform::Descriptor socket) try {
    if (server.options_.binding.is_local) {
      setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, sizeof kSendBufferBytes);
    } else {
      platform::send_without_delay(socket.get());
    }
    const auto connection = std::make_shared<Connection>(server, thread, std::move(socket));
    thread.poller.watch(connection->descriptor(), connection);
  } catch (const platform::Error& error) {
    spdlog::warn("cannot take a connection to the cache: {}", error.what());
  }

  ChunkServer& server_;
  platform::Descriptor socket_;
  size_t turn_ = 0;
};

ChunkServer::ChunkServer(platform::Descriptor listener, Options options, NodeCache& cache, PoolAccess& pools,
                         prometheus::Registry& registry)
    : options_(std::move(options)),
      cache_(cache),
      pools_(pools),
      served_bytes_(prometheus::BuildCounter()
                        .Name("crowfly_sidecar_served_bytes_total")
                        .Help("Stored bytes given to this node's SDK clients, and to peers.")
                        .Register(registry)
                        .Add({{"to", options_.binding.is_local ? "sdk" : "peer"}})),
      refusals_(prometheus::BuildCounter()
                    .Name("crowfly_sidecar_refused_connections_total")
                    .Help("Connections to the cache that lacked the pool's key, were another user's, or were too many.")
                    .Register(registry)
                    .Add({{"from", options_.binding.is_local ? "sdk" : "peer"}})) {
  while (threads_.size() < options_.threads) {
    Thread& thread = *threads_.emplace_back(std::make_unique<Thread>());
    for (size_t size = 0; size < kBufferCounts.size(); ++size) {
      thread.buffers[size].count = std::max(kBufferCounts[size] / options_.threads, kLeastBuffers);
    }
  }
  Poller& first = threads_.front()->poller;
  first.post([&first, socket = std::make_shared<Listener>(*this, std::move(listener))] {
    first.watch(socket->descriptor(), socket);
  });
}

ChunkServer::~ChunkServer() {
  stop_.request_stop();
  // Once each thread has seen the stop, none starts a read or hands over a connection.
  for (const auto& thread : threads_) {
    const auto seen = std::make_shared<std::promise<void>>();
    std::future<void> future = seen->get_future();
    thread->poller.post([&thread, seen] {
      for (Buffers& buffers : thread->buffers) buffers.is_closed = true;
      seen->set_value();
    });
    future.wait();
  }
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [this] { return reads_in_flight_ == 0; });
}

void ChunkServer::note_read(int change) {
  const std::lock_guard lock(mutex_);
  reads_in_flight_ += change;
  if (reads_in_flight_ == 0) is_idle_.notify_all();
}

}  // namespace crowfly::sidecar
