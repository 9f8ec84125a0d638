#include "sdk/client/sidecar/chunk_client.h"

#include <algorithm>
#include <utility>

#include "platform/error.h"

namespace crowfly::client {
namespace {

using protocol::ChunkAnswer;
using protocol::ChunkQuery;

// A sidecar answers a ping at once, however long its devices take, so the ping tells the two kinds of wait apart.
constexpr int kMostTicksWithoutPong = std::chrono::seconds(2) / Poller::kTick;
constexpr int kMostTicksWithoutAnswer = std::chrono::seconds(30) / Poller::kTick;
constexpr std::chrono::milliseconds kFirstRest{500};
constexpr std::chrono::milliseconds kLongestRest{30'000};
// A damaged device gives bad bytes through a sound sidecar, but seldom.
constexpr int kMostBadAnswers = 8;
constexpr std::chrono::seconds kBadAnswerWindow{10};
// A reader verifies an answer as it arrives. Bytes that fail later have gone bad in this node's own cache.
constexpr std::chrono::seconds kVerifiedWithin{1};
constexpr size_t kAnswersRemembered = 64;

std::exception_ptr read_fault(engine::Fault fault, const engine::StoredRead& read) {
  const char* cause = fault == engine::Fault::cancelled ? "cancelled" : "a sidecar did not give its bytes";
  return std::make_exception_ptr(engine::Error(fault, read.range.device, cause));
}

}  // namespace

ChunkClient::ChunkClient(Poller& poller, Dial dial, OnFailure on_failure)
    : poller_(poller), dial_(std::move(dial)), on_failure_(std::move(on_failure)) {}

bool ChunkClient::takes_reads() {
  if (platform::Clock::now() < retry_at_.load()) return false;
  if (!was_slow_) return true;
  if (!is_probing_.exchange(true)) poller_.post([self = shared_from_this()] { self->advance(); });
  return false;
}

void ChunkClient::fetch(const engine::StoredRead& read, engine::Done done) {
  poller_.post([self = shared_from_this(), pending = Pending{read, std::move(done)}]() mutable {
    if (!self->takes_reads()) return pending.done(read_fault(engine::Fault::uncached, pending.read));
    self->waiting_.push_back(std::move(pending));
    self->flush_soon();
  });
}

void ChunkClient::discard(const engine::ChunkRange& range) {
  poller_.post([this, self = shared_from_this(), range] {
    if (!stream_) return;
    queue({ChunkQuery::Kind::discard, 0, range});
    advance();
    if (!take_recent_answer(range)) return;
    if (const auto now = platform::Clock::now(); now - bad_since_ > kBadAnswerWindow) {
      bad_since_ = now;
      bad_answers_ = 0;
    }
    if (++bad_answers_ >= kMostBadAnswers) fail("its bytes keep failing their checksums", /*was_slow=*/false);
  });
}

// Each answer counts once, however many readers shared it.
bool ChunkClient::take_recent_answer(const engine::ChunkRange& range) {
  const auto since = platform::Clock::now() - kVerifiedWithin;
  const auto is_cause = [&](const Answered& one) {
    return one.at >= since && one.range.blob == range.blob && one.range.device == range.device &&
           one.range.device_offset() < range.device_offset() + range.bytes &&
           range.device_offset() < one.range.device_offset() + one.range.bytes;
  };
  return std::erase_if(answered_, is_cause) > 0;
}

// Reads that were posted together share a write.
void ChunkClient::flush_soon() {
  if (std::exchange(is_flush_posted_, true)) return;
  poller_.post([self = shared_from_this()] {
    self->is_flush_posted_ = false;
    self->advance();
  });
}

void ChunkClient::advance() try {
  if (!stream_ && (!waiting_.empty() || is_probing_)) connect();
  if (!stream_ || !stream_->shake_hands()) return;
  receive();
  send();
} catch (const std::runtime_error& error) {
  // A sidecar that restarted closed an idle connection, which says nothing about the next one.
  if (last_tag_ == 0 || !sent_.empty()) return fail(error.what(), /*was_slow=*/false);
  close();
}

void ChunkClient::connect() {
  Connection connection = dial_();
  poller_.watch(connection.stream->descriptor(), shared_from_this());
  stream_ = std::move(connection.stream);
  retires_at_ = platform::Clock::now() + connection.lifetime;
  queue({});
  awaits_pong_ = true;
}

void ChunkClient::queue(const ChunkQuery& query) {
  const ChunkQuery::Wire wire = query.encode();
  outbox_.insert(outbox_.end(), wire.begin(), wire.end());
}

void ChunkClient::send() {
  const bool is_retiring = platform::Clock::now() >= retires_at_;
  if (is_retiring && sent_.empty() && !awaits_pong_) return close();
  // Each connection takes some reads, however slow its handshake was.
  for (; (!is_retiring || last_tag_ == 0) && !waiting_.empty() && sent_.size() < protocol::kMaxChunkReads;
       waiting_.pop_front()) {
    const engine::StoredRead& read = waiting_.front().read;
    queue({read.fails_fast ? ChunkQuery::Kind::read_or_fail_fast : ChunkQuery::Kind::read, ++last_tag_, read.range});
    sent_.emplace(last_tag_, std::move(waiting_.front()));
  }
  while (!outbox_.empty()) {
    const size_t written = stream_->write(outbox_);
    if (written == 0) break;
    outbox_.erase(outbox_.begin(), outbox_.begin() + static_cast<ptrdiff_t>(written));
  }
}

void ChunkClient::receive() {
  for (;;) {
    if (!receiving_) {
      const size_t count = stream_->read(std::span(head_).subspan(head_bytes_));
      if (count == 0) return;
      head_bytes_ += count;
      if (head_bytes_ == head_.size()) take_answer();
      continue;
    }
    const Pending& pending = sent_.at(*receiving_);
    const size_t left = pending.read.range.bytes - received_bytes_;
    std::array<std::byte, 16 << 10> skipped;
    const size_t count = stream_->read(pending.done ? pending.read.into.last(left)
                                                    : std::span(skipped).first(std::min(left, skipped.size())));
    if (count == 0) return;
    received_bytes_ += count;
    if (count < left) continue;
    const auto ended = sent_.extract(*std::exchange(receiving_, std::nullopt));
    if (answered_.size() == kAnswersRemembered) answered_.pop_front();
    answered_.push_back({ended.mapped().read.range, platform::Clock::now()});
    if (ended.mapped().done) ended.mapped().done(nullptr);
  }
}

void ChunkClient::take_answer() {
  head_bytes_ = 0;
  const ChunkAnswer answer = ChunkAnswer::decode(head_);
  if (answer.kind == ChunkAnswer::Kind::pong) {
    awaits_pong_ = was_slow_ = is_probing_ = false;
    ticks_without_pong_ = 0;
    return;
  }
  if (!sent_.contains(answer.tag)) throw platform::Error("it answered what was not asked");
  ticks_without_answer_ = 0;
  if (answer.kind == ChunkAnswer::Kind::bytes) {
    receiving_ = answer.tag;
    received_bytes_ = 0;
    return;
  }
  const auto ended = sent_.extract(answer.tag);
  const auto& [read, done] = ended.mapped();
  const bool is_slow = answer.kind == ChunkAnswer::Kind::slow && read.fails_fast;
  if (done) done(read_fault(is_slow ? engine::Fault::slow : engine::Fault::uncached, read));
}

void ChunkClient::tick() {
  if (!stream_) return;
  end_stopped_reads();
  if (awaits_pong_ && ++ticks_without_pong_ > kMostTicksWithoutPong) {
    return fail("it did not answer within 2 s", /*was_slow=*/true);
  }
  ticks_without_answer_ = sent_.empty() ? 0 : ticks_without_answer_ + 1;
  if (ticks_without_answer_ > kMostTicksWithoutAnswer) return fail("it gave no bytes for 30 s", /*was_slow=*/true);
  if (!sent_.empty() && !std::exchange(awaits_pong_, true)) queue({});
  advance();
}

void ChunkClient::end_stopped_reads() {
  const auto end_if_stopped = [](Pending& pending) {
    if (pending.done && pending.read.stop.stop_requested()) {
      std::exchange(pending.done, nullptr)(read_fault(engine::Fault::cancelled, pending.read));
    }
  };
  for (auto& [tag, pending] : sent_) end_if_stopped(pending);
  std::ranges::for_each(waiting_, end_if_stopped);
  std::erase_if(waiting_, [](const Pending& pending) { return !pending.done; });
}

void ChunkClient::close() {
  if (stream_) poller_.unwatch(stream_->descriptor());
  stream_.reset();
  outbox_.clear();
  receiving_.reset();
  head_bytes_ = last_tag_ = ticks_without_pong_ = ticks_without_answer_ = 0;
  awaits_pong_ = false;
  if (!waiting_.empty()) flush_soon();
}

void ChunkClient::fail(const std::string& cause, bool was_slow) {
  const auto now = platform::Clock::now();
  backoff_ = now - retry_at_.load() > kLongestRest ? kFirstRest : std::clamp(2 * backoff_, kFirstRest, kLongestRest);
  retry_at_ = now + backoff_;
  was_slow_ = was_slow;
  is_probing_ = false;
  bad_answers_ = 0;
  std::deque<Pending> ended = std::exchange(waiting_, {});
  for (auto& [tag, pending] : std::exchange(sent_, {})) ended.push_back(std::move(pending));
  close();
  on_failure_(cause);
  for (const auto& [read, done] : ended) {
    if (done) done(read_fault(engine::Fault::uncached, read));
  }
}

}  // namespace crowfly::client
