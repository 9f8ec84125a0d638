#pragma once

#include <memory>
#include <optional>
#include <string>

#include "layout/label.h"
#include "protocol/data/messages.h"
#include "sdk/engine/engine.h"
#include "sdk/fabric/queue.h"

namespace crowfly::engine {

// Blocks. Nothing if the block holds no label. Throws fabric::Error, or layout::UnsupportedError.
std::optional<layout::Label> read_label(fabric::Queue& queue, uint64_t block);

// Empty if the queue leads to the device; otherwise what it "is" or "has" instead. Blocks and throws as read_label
// does. `label_block` is told which of the two it went by.
std::string mismatch(fabric::Queue& queue, const layout::ClusterId& cluster, const protocol::Device& device,
                     uint64_t* label_block = nullptr);

struct Connection {
  std::unique_ptr<fabric::Queue> queue;
  std::string path;
  fabric::Transport transport = fabric::Transport::tcp;
  uint64_t label_block = 0;
  bool could_share = false;  // Reads alone would have gone through the kernel's controller.
};

struct Purpose {
  size_t turn = 0;  // Which of several like paths to try first, so that threads spread over them.
  bool only_reads = false;
};

// Blocks, trying each path in turn until one leads to the device's label. Of one transport's, it prefers those that
// ANA calls optimized. Throws Error.
Connection dial(const layout::ClusterId& cluster, const protocol::Device& device, const Options& options,
                const Purpose& purpose = {});

}  // namespace crowfly::engine
