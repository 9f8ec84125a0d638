#pragma once

// Memory on an NVIDIA GPU, as a destination or a source. The SDK loads libcuda.so.1 on first use, and a failure of the
// driver is ErrorKind::gpu. Bytes pass through pinned host buffers that the whole process shares, so a progress
// callback of such a transfer must not start another.
//
// A transfer comes after the work that `stream` holds when it is called. Its copies run on streams of its own, and have
// finished by the time it ends, however it ends. It needs no current context, leaves the thread's as it was, and does
// not disturb a graph that another thread is capturing. The child of a fork cannot use GPU memory if its parent has.

#include <cstddef>

struct CUstream_st;  // What CUstream and cudaStream_t point to.

namespace crowfly {

// An address that the driver does not know is ErrorKind::invalid_argument. A null stream is the legacy default stream.
struct ConstGpuSpan {
  ConstGpuSpan(const void* address, size_t bytes, CUstream_st* after) noexcept
      : data(address), size(bytes), stream(after) {}

  const void* data;
  size_t size;
  CUstream_st* stream;
};

struct GpuSpan {
  GpuSpan(void* address, size_t bytes, CUstream_st* after) noexcept : data(address), size(bytes), stream(after) {}
  operator ConstGpuSpan() const noexcept { return {data, size, stream}; }

  void* data;
  size_t size;
  CUstream_st* stream;
};

}  // namespace crowfly
