// A writer that pays no heed to leases, so that only a fence keeps it from other objects' blocks.
//
//   crowfly-heedless-writer URL KEEP-ALIVE-MS [HOST-NQN]
//
// It connects, and prints its controller as JSON. Given a line with a block's number, it prints "writing", and fills
// that block with 0xEE again and again, until a write fails or its input ends.

#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <optional>

#include "platform/descriptor.h"
#include "sdk/fabric/queue.h"

int main(int argc, char** argv) try {
  using namespace crowfly::fabric;
  const std::vector<std::string> arguments(argv, argv + argc);
  const ConnectOptions options{.host_nqn = argc > 3 ? arguments[3] : "",
                               .keep_alive_timeout = std::chrono::milliseconds(std::stoi(arguments.at(2)))};
  const auto queue = connect(Address::parse(arguments[1]), options);
  std::cout << std::unitbuf << R"({"path": ")" << arguments[1] << R"(", "host_nqn": ")" << queue->controller().host_nqn
            << R"(", "id": )" << queue->controller().id << R"(, "head": ")" << queue->controller().head << "\"}\n";

  std::vector<std::byte> bytes(4096, std::byte{0xEE});
  std::vector<Completion> none;
  for (std::optional<uint64_t> block;; queue->poll(none)) {
    const bool has_input = crowfly::platform::wait_for(STDIN_FILENO, POLLIN,
                                                       crowfly::platform::Clock::now() + std::chrono::milliseconds(20));
    if (has_input && !(std::cin >> block.emplace())) return 0;
    if (block) run(*queue, {Opcode::write, *block * bytes.size(), bytes});
    if (has_input) std::cout << "writing\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
