#pragma once

// The few calls of CUDA's driver API that staging needs. Types, values and signatures are those of cuda.h.

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>

#include "crowfly/gpu.h"

namespace crowfly::client::cuda {

using Result = int;
using Address = uint64_t;
using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Stream = CUstream_st*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kErrorNotReady = 600;
inline constexpr Result kErrorStreamCaptureImplicit = 906;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureStatusNone = 0;

void* find_function(const char* name);
[[noreturn]] void throw_failure(const char* name, Result result);

template <class... Arguments>
class Function {
 public:
  explicit Function(const char* name) : name_(name), call_(reinterpret_cast<Pointer>(find_function(name))) {}

  void operator()(Arguments... arguments) const { check(call_(arguments...)); }
  Result unchecked(Arguments... arguments) const noexcept { return call_(arguments...); }
  void check(Result result) const {
    if (result != kSuccess) throw_failure(name_, result);
  }

 private:
  using Pointer = Result (*)(Arguments...);

  const char* name_;
  Pointer call_;
};

// Any thread may use it. Its calls throw Error.
class Driver {
 public:
  // Loads it on first use.
  static Driver& get();

  // The context in which to copy to and from the memory.
  Context context_of(Address address);
  // For every context. Requires a current one.
  void pin(std::span<std::byte> memory) const;

  // Where cuda.h maps a name to one that ends in _v2, the bare symbol is an older call with other arguments.
  const Function<Context*> get_context{"cuCtxGetCurrent"};
  const Function<Context> set_context{"cuCtxSetCurrent"};
  const Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  const Function<Address, const void*, size_t, Stream> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  const Function<void*, Address, size_t, Stream> copy_to_host{"cuMemcpyDtoHAsync_v2"};
  const Function<Stream*, unsigned> create_stream{"cuStreamCreate"};
  const Function<Stream, int*> get_capture_status{"cuStreamIsCapturing"};
  const Function<Stream> synchronise{"cuStreamSynchronize"};
  const Function<Stream> destroy_stream{"cuStreamDestroy_v2"};
  const Function<Event*, unsigned> create_event{"cuEventCreate"};
  const Function<Event, Stream> record_event{"cuEventRecord"};
  const Function<Event> query_event{"cuEventQuery"};
  const Function<Event> destroy_event{"cuEventDestroy_v2"};

 private:
  Driver();
  Context primary_context(int ordinal);

  const Function<unsigned> init_{"cuInit"};
  const Function<int*, int> get_device_{"cuDeviceGet"};
  const Function<Context*, int> retain_primary_context_{"cuDevicePrimaryCtxRetain"};
  const Function<unsigned, int*, void**, Address> get_pointer_attributes_{"cuPointerGetAttributes"};
  const Function<void*, size_t, unsigned> register_host_memory_{"cuMemHostRegister_v2"};

  std::mutex mutex_;
  std::map<int, Context> primary_contexts_;  // Never released.
};

// Lends this thread to the driver, and gives it back with the context and capture mode that it had. In the default
// mode, pinning or waiting would fail, and ruin a graph that another thread is capturing.
class ThreadScope {
 public:
  explicit ThreadScope(const Driver& driver);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

  void enter(Context context);

 private:
  const Driver& driver_;
  Context callers_context_ = nullptr;
  Context current_ = nullptr;
  int callers_mode_;
};

}  // namespace crowfly::client::cuda
