// A stand-in for libcuda.so.1. "Device memory" is host memory that a test has adopted. Work waits in its stream until
// that is synchronised, or an event behind it is polled.
//
// The Python tests build it against NVIDIA's cuda.h, so that names, constants and signatures are the real ones.

#ifdef CROWFLY_WITHOUT_CUDA_H
#include "test/sdk/client/mock_cuda_types.h"
#else
#include <cuda.h>
#endif

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<std::function<void()>> work{};
  size_t finished = 0;
  bool is_captured = false;
};

struct CUevent_st {
  CUcontext context = nullptr;
  std::vector<std::pair<CUstream, size_t>> awaited{};  // How much of each stream's work comes before it.
};

struct CUctx_st {
  int device = 0;
  CUstream_st legacy{this};
  CUstream_st per_thread{this};
};

namespace {

struct Region {
  size_t size = 0;
  CUcontext context = nullptr;
  bool hides_context = false;
};
using Regions = std::map<CUdeviceptr, Region>;

std::mutex mutex;
bool initialised = false;
// The primary contexts of two devices, and one that a program made on the first.
std::array<CUctx_st, 3> contexts{{{0}, {1}, {0}}};
thread_local CUcontext current = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
Regions device_memory, pinned_memory;
std::list<CUstream_st> streams;
std::list<CUevent_st> events;
std::map<std::string, long> counts;

const Region* region_of(const Regions& regions, CUdeviceptr address, size_t size) {
  auto found = regions.upper_bound(address);
  if (found == regions.begin()) return nullptr;
  --found;
  return address + size <= found->first + found->second.size ? &found->second : nullptr;
}

CUstream resolve(CUstream stream, CUcontext context) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return &context->legacy;
  return stream == CU_STREAM_PER_THREAD ? &context->per_thread : stream;
}

size_t end_of(CUstream stream) { return stream->finished + stream->work.size(); }

void run_until(CUstream stream, size_t end) {
  for (; stream->finished < end; stream->work.pop_front(), ++stream->finished, --counts["queued"]) {
    stream->work.front()();
  }
}

// The streams whose work comes before the next in this one.
std::vector<CUstream> ordered_before(CUstream stream) {
  if (stream == &stream->context->legacy) return {&stream->context->per_thread, stream};
  return {stream};
}

// A use of a stream that is being captured, other than to add to the graph, ruins that.
bool ruins_capture(CUstream stream) {
  const bool ruins = stream->is_captured || (stream == &stream->context->legacy && counts["capturing_blocking"] != 0);
  return counts["ruined_captures"] += ruins ? 1 : 0, ruins;
}

void enqueue(CUstream stream, std::function<void()> work) {
  stream->work.push_back(std::move(work));
  ++counts["queued"];
}

enum class Needs { nothing, context, context_and_no_capture };

// Runs one call of the API, with the faults that the test has planned.
CUresult call(Needs needs, const std::function<CUresult()>& body) {
  const std::lock_guard lock(mutex);
  if (!initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (needs != Needs::nothing && current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const long number = ++counts["calls"];
  if (number >= counts["interrupt_from"] && number < counts["interrupt_until"]) kill(getpid(), SIGINT);
  if (number == counts["fail_call"]) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (needs == Needs::context_and_no_capture && counts["capturing_elsewhere"] != 0 &&
      capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    return ++counts["ruined_captures"], CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return body();
}

CUresult copy(void* to, const void* from, bool to_device, size_t size, CUstream stream) {
  return call(Needs::context, [&] {
    if (++counts["copies"] == counts["fail_copy"]) return CUDA_ERROR_ILLEGAL_ADDRESS;
    const Region* device = region_of(device_memory, reinterpret_cast<CUdeviceptr>(to_device ? to : from), size);
    const Region* host = region_of(pinned_memory, reinterpret_cast<CUdeviceptr>(to_device ? from : to), size);
    if (device == nullptr || host == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (device->context != current || (host->context != nullptr && host->context != current)) {
      return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (resolve(stream, current)->context != current) return CUDA_ERROR_INVALID_HANDLE;
    enqueue(resolve(stream, current), [=] { std::memcpy(to, from, size); });
    return CUDA_SUCCESS;
  });
}

void* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr;
  return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned int Flags) {
  const std::lock_guard lock(mutex);
  initialised = Flags == 0;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// A device's handle is not its ordinal, so that the two cannot be confused unnoticed.
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(Needs::nothing, [&] { return *device = 100 + ordinal, CUDA_SUCCESS; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return call(Needs::nothing, [&] {
    if (dev != 100 && dev != 101) return CUDA_ERROR_INVALID_DEVICE;
    *pctx = &contexts.at(dev - 100);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return call(Needs::nothing, [&] { return *pctx = current, CUDA_SUCCESS; });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return call(Needs::nothing, [&] { return current = ctx, CUDA_SUCCESS; });
}

CUresult cuPointerGetAttributes(unsigned int numAttributes, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr ptr) {
  return call(Needs::nothing, [&] {
    const Region* region = region_of(device_memory, ptr, 1);
    for (unsigned int index = 0; index < numAttributes; ++index) {
      switch (attributes[index]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT:
          *static_cast<CUcontext*>(data[index]) = region && !region->hides_context ? region->context : nullptr;
          break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          *static_cast<unsigned int*>(data[index]) = region ? CU_MEMORYTYPE_DEVICE : 0;
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          *static_cast<int*>(data[index]) = region ? region->context->device : CU_DEVICE_INVALID;
          break;
        default:
          return CUDA_ERROR_INVALID_VALUE;
      }
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister(void* p, size_t bytesize, unsigned int Flags) {
  return call(Needs::context_and_no_capture, [&] {
    const Region region{bytesize, Flags == CU_MEMHOSTREGISTER_PORTABLE ? nullptr : current};
    if (!pinned_memory.emplace(reinterpret_cast<CUdeviceptr>(p), region).second) {
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    counts["pinned_bytes"] += static_cast<long>(bytesize);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream hStream) {
  return copy(as_pointer(dstDevice), srcHost, true, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return copy(dstHost, as_pointer(srcDevice), false, ByteCount, hStream);
}

CUresult cuStreamCreate(CUstream* phStream, unsigned int Flags) {
  return call(Needs::context_and_no_capture, [&] {
    if (Flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    *phStream = &streams.emplace_back(CUstream_st{current});
    ++counts["streams"];
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return call(Needs::context, [&] {
    CUstream stream = resolve(hStream, current);
    if (stream == &current->legacy && counts["capturing_blocking"] != 0) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captureStatus = stream->is_captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return call(Needs::context_and_no_capture, [&] {
    CUstream stream = resolve(hStream, current);
    if (stream->context == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    if (ruins_capture(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (CUstream earlier : ordered_before(stream)) run_until(earlier, end_of(earlier));
    ++counts["synchronisations"];
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  return call(Needs::context_and_no_capture,
              [&] { return hStream->context = nullptr, --counts["streams"], CUDA_SUCCESS; });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned int Flags) {
  return call(Needs::context_and_no_capture, [&] {
    if (Flags != CU_EVENT_DISABLE_TIMING) return CUDA_ERROR_INVALID_VALUE;
    *phEvent = &events.emplace_back(CUevent_st{current});
    ++counts["events"];
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return call(Needs::context, [&] {
    CUstream stream = resolve(hStream, current);
    if (stream->context != hEvent->context) return CUDA_ERROR_INVALID_HANDLE;
    if (ruins_capture(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (CUstream earlier : ordered_before(stream)) hEvent->awaited.emplace_back(earlier, end_of(earlier));
    return CUDA_SUCCESS;
  });
}

// Every second poll lets one more piece of work run, unless the test has stalled the device.
CUresult cuEventQuery(CUevent hEvent) {
  return call(Needs::context_and_no_capture, [&] {
    if (hEvent->context == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    for (const auto& [stream, end] : hEvent->awaited) {
      if (stream->finished >= end) continue;
      if (counts["stalled"] == 0 && ++counts["polls"] % 2 == 0) run_until(stream, stream->finished + 1);
      return ++counts["unready_polls"], CUDA_ERROR_NOT_READY;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  return call(Needs::context_and_no_capture,
              [&] { return hEvent->context = nullptr, --counts["events"], CUDA_SUCCESS; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(Needs::nothing, [&] { return std::swap(*mode, capture_mode), CUDA_SUCCESS; });
}

void mock_adopt(CUdeviceptr address, size_t size, size_t context, bool hides_context) {
  const std::lock_guard lock(mutex);
  device_memory.erase(device_memory.lower_bound(address), device_memory.lower_bound(address + size));  // Since freed.
  device_memory[address] = Region{size, &contexts.at(context), hides_context};
}

void mock_forget_device_memory() {
  const std::lock_guard lock(mutex);
  device_memory.clear();
}

CUstream mock_stream(size_t context) {
  const std::lock_guard lock(mutex);
  return &streams.emplace_back(CUstream_st{&contexts.at(context)});
}

// As a kernel that the program has launched, and that has not run yet.
void mock_launch_fill(CUstream stream, size_t context, CUdeviceptr address, size_t size, int byte) {
  const std::lock_guard lock(mutex);
  enqueue(resolve(stream, &contexts.at(context)), [=] { std::memset(as_pointer(address), byte, size); });
}

void mock_set_captured(CUstream stream, bool is_captured) {
  const std::lock_guard lock(mutex);
  stream->is_captured = is_captured;
}

void mock_set_capture_mode(long mode) { capture_mode = static_cast<CUstreamCaptureMode>(mode); }

void mock_set_context(long context) { current = context < 0 ? nullptr : &contexts.at(context); }

long mock_context() { return current == nullptr ? -1 : current - contexts.data(); }

long mock_capture_mode() { return capture_mode; }

long mock_count(const char* name) {
  const std::lock_guard lock(mutex);
  return counts[name];
}

void mock_set_count(const char* name, long value) {
  const std::lock_guard lock(mutex);
  counts[name] = value;
}
}
