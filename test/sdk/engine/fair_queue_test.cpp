#include "sdk/engine/fair_queue.h"

#include <vector>

#include "sdk/engine/window.h"
#include "test/support/catch.h"

namespace crowfly::engine {
namespace {

using namespace std::chrono_literals;

struct Sender {
  Share share;
  size_t command_bytes = 1 << 20;
  size_t depth = 4;
  double sent = 0;
};

// Each keeps its commands waiting, at a device that does one at a time. Gives each one's part of the bytes.
std::vector<double> parts(std::vector<Sender> senders, FairQueue queue = {}, FairQueue::Clock::time_point now = {}) {
  std::multimap<double, Sender*> waiting;
  const auto add = [&](Sender& one) { waiting.emplace(queue.take(one.share, one.command_bytes, now), &one); };
  for (Sender& sender : senders) {
    for (size_t i = 0; i < sender.depth; ++i) add(sender);
  }
  double all = 0;
  for (int step = 0; step < 20'000; ++step, now += 1ms) {
    const auto next = waiting.extract(waiting.begin());
    queue.begin(next.key());
    next.mapped()->sent += static_cast<double>(next.mapped()->command_bytes);
    all += static_cast<double>(next.mapped()->command_bytes);
    add(*next.mapped());
  }
  std::vector<double> found(senders.size());
  std::ranges::transform(senders, found.begin(), [all](const Sender& one) { return one.sent / all; });
  return found;
}

void check_near(const std::vector<double>& found, const std::vector<double>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) CHECK(std::abs(found.at(i) - expected[i]) < 0.02);
}

}  // namespace

TEST_CASE("busy tenants get bytes in proportion to their priorities, however they ask") {
  check_near(parts({{Share{1, 1, 48}}, {Share{2, 2, 16}}}), {0.75, 0.25});
  check_near(parts({{Share{1, 1, 48}, 64 << 10, 2}, {Share{2, 2, 16}, 1 << 20, 200}}), {0.75, 0.25});
}

TEST_CASE("subtenants divide their tenant's part, and do not add to it") {
  check_near(parts({{Share{1, 3, 16, 48}}, {Share{1, 4, 16, 16}}, {Share{2, 2, 16, 16}}}), {0.375, 0.125, 0.5});
}

TEST_CASE("a tenant that had the device to itself owes nothing for that, and one that has gone is forgotten") {
  FairQueue queue;
  FairQueue::Clock::time_point now;
  for (int i = 0; i < 100'000; ++i) queue.begin(queue.take({1, 1, 16}, 1 << 20, now));
  CHECK(!queue.is_contended());
  check_near(parts({{Share{1, 1, 16}}, {Share{2, 2, 16}}}, queue, now), {0.5, 0.5});

  queue.take({2, 2, 16}, 1 << 20, now);
  CHECK(queue.is_contended());
  queue.note_idle();
  queue.take({1, 1, 16}, 1 << 20, now + 1s);
  CHECK(!queue.is_contended());
}

TEST_CASE("a client's bytes in flight and its commands follow its priority, and a fast device is still kept full") {
  const auto filled = [](size_t priority, size_t bytes_a_millisecond) {
    Window window(30s);
    window.limit_queue(priority * Window::kLeastBytes);
    Window::Clock::time_point now;
    for (int i = 0; i < 1'000; ++i, now += 1ms) {
      window.admits(window.bytes(), 1, now);
      window.completed(bytes_a_millisecond, now, now);
    }
    size_t in_flight = 0;
    while (window.admits(in_flight, Window::kLeastBytes, now)) in_flight += Window::kLeastBytes;
    return std::pair(in_flight >> 10, window.command_bytes() >> 10);
  };
  using KiB = std::pair<size_t, size_t>;
  CHECK(filled(48, 50'000) == KiB(6144, 768));
  CHECK(filled(16, 50'000) == KiB(2048, 256));
  CHECK(filled(4, 8 << 20) == KiB(512 + 16384, 1024));
}

}  // namespace crowfly::engine
