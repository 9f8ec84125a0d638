#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "platform/descriptor.h"

namespace crowfly::target {

// A blocking socket with buffers both ways. What is put goes out before the stream next waits for anything.
// One thread uses it, but any thread may cut it.
class Stream {
 public:
  // Thrown by every call that finds the connection closed or cut.
  struct Ended {};

  explicit Stream(platform::Descriptor socket);

  int descriptor() const { return socket_.get(); }

  void get(std::span<std::byte> bytes);
  void skip(size_t count);

  template <class Struct>
  void put(const Struct& value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }
  void put_bytes(std::span<const std::byte> bytes);
  void put_zeroes(size_t count);
  // Sends from the page cache without a copy. Throws std::runtime_error if the file cannot be read.
  void put_file(int file, uint64_t offset, size_t count);
  void flush() { send_buffered(0); }

  // False if `other` became readable, and there is still no input.
  bool wait_for_input_or(int other);
  void pause_until(platform::Clock::time_point when);

  // Ends every wait, and all further input, even what has already arrived.
  void cut();
  bool is_cut() const { return is_cut_; }

 private:
  void send_buffered(int flags);

  platform::Descriptor socket_;
  std::atomic<bool> is_cut_ = false;
  std::vector<std::byte> input_;
  std::span<std::byte> unread_;
  std::vector<std::byte> output_;
};

}  // namespace crowfly::target
