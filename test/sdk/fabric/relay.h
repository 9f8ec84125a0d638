#pragma once

#include <future>

#include "test/sdk/fabric/raw_peer.h"
#include "test/sdk/fabric/served_file.h"

namespace crowfly::test {

// A loopback port on which nothing answers unless the test does.
struct Listener {
  Listener() : socket(platform::listen_tcp(platform::resolve("127.0.0.1", 0, patience())[0])) {}

  fabric::Address address() const {
    return {.host = "127.0.0.1", .port = platform::local_port(socket.get()), .nqn = ServedFile::kNqn, .nsid = 1};
  }

  RawSocket accept() const {
    platform::wait_for(socket.get(), POLLIN, patience());
    RawSocket peer(platform::Descriptor(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC), "cannot accept"));
    platform::send_without_delay(peer.descriptor());
    return peer;
  }

  platform::Descriptor socket;
};

// Connects a queue to the real target through a relay, which may edit the target's answers. From then on the test
// plays the target on both connections.
class Relay {
 public:
  using Edit = std::function<void(const nvme::Capsule& last_command, Bytes& pdu)>;

  explicit Relay(const fabric::ConnectOptions& options = {}, const Edit& edit = {}) {
    auto connecting = std::async(std::launch::async, fabric::connect, listener_.address(), options);
    while (connecting.wait_for(std::chrono::seconds(0)) != std::future_status::ready) pass_on(edit);
    queue_ = connecting.get();
  }

  fabric::Queue& queue() { return *queue_; }
  RawSocket& admin() { return pairs_.at(0).host; }
  RawSocket& io() { return pairs_.at(1).host; }

  // Submits a command and takes it off the wire.
  nvme::Capsule start(const fabric::Command& command) {
    queue_->submit(command);
    Completions none;
    queue_->poll(none);
    return struct_at<tcp::CommandPdu>(io().receive()).capsule;
  }

 private:
  struct Pair {
    RawSocket host;
    RawSocket target;
  };

  void pass_on(const Edit& edit) {
    std::vector<pollfd> sources{{listener_.socket.get(), POLLIN}};
    for (const Pair& pair : pairs_) {
      sources.push_back({pair.host.descriptor(), POLLIN});
      sources.push_back({pair.target.descriptor(), POLLIN});
    }
    poll(sources.data(), sources.size(), 1);
    for (size_t index = 0; index < pairs_.size(); ++index) {
      if (sources[1 + 2 * index].revents != 0) {
        const Bytes pdu = pairs_[index].host.receive();
        if (!pdu.empty() && struct_at<tcp::Header>(pdu).type == tcp::PduType::command) {
          last_command_ = struct_at<tcp::CommandPdu>(pdu).capsule;
        }
        pairs_[index].target.send(pdu);
      }
      if (sources[2 + 2 * index].revents != 0) {
        Bytes pdu = pairs_[index].target.receive();
        if (edit && !pdu.empty()) edit(last_command_, pdu);
        pairs_[index].host.send(pdu);
      }
    }
    if (sources[0].revents != 0) pairs_.push_back({listener_.accept(), RawSocket(served_.over_tcp)});
  }

  ServedFile served_;
  Listener listener_;
  std::vector<Pair> pairs_;
  nvme::Capsule last_command_;
  std::unique_ptr<fabric::Queue> queue_;
};

}  // namespace crowfly::test
