#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "sdk/python/native/bindings.h"
#include "sdk/python/native/client.h"
#include "sdk/python/native/gpu.h"
#include "sdk/python/native/memory.h"

namespace crowfly::python {
namespace {

using Name = std::array<std::string, 4>;  // The bucket, key, version id and ETag that a read asks for.
using Targets = std::vector<std::pair<uint64_t, nb::object>>;

// Ranges of an object, and the memory that they go to.
struct Ranges {
  void add(uint64_t offset, Memory target) {
    ranges.push_back({offset, target.span()});
    memory.push_back(std::move(target));
  }

  void add_on_gpu(uint64_t offset, const nb::object& buffer) {
    gpu_ranges.push_back({offset, gpu_span(buffer)});
    gpu_memory.push_back(buffer);
  }

  std::vector<Memory> memory;
  std::vector<ReadRange> ranges;
  std::vector<nb::object> gpu_memory;
  std::vector<GpuReadRange> gpu_ranges;
};

// The reads of both kinds of memory.
class Reads {
 public:
  void start(const Reader& reader, const Ranges& wanted, const std::stop_token& stop) {
    if (!wanted.gpu_ranges.empty()) to_gpu_ = reader.read_async(wanted.gpu_ranges, stop);
    to_host_ = reader.read_async(wanted.ranges, stop);
  }

  void wait() {
    to_host_.wait();
    to_gpu_.wait();
  }

 private:
  Pending to_gpu_;
  Pending to_host_;
};

// Bytes are verified where they land, so two reads of one place would look like damage.
void refuse_overlap(std::vector<ReadRange> ranges) {
  std::erase_if(ranges, [](const ReadRange& range) { return range.buffer.empty(); });
  std::ranges::sort(ranges, {}, [](const ReadRange& range) { return range.buffer.data(); });
  const auto overlap = [](const ReadRange& a, const ReadRange& b) {
    return a.buffer.data() + a.buffer.size() > b.buffer.data();
  };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) throw nb::value_error("two of the buffers overlap");
}

Ranges ranges_of(const Targets& targets) {
  Ranges result;
  for (const auto& [offset, buffer] : targets) {
    is_on_gpu(buffer) ? result.add_on_gpu(offset, buffer) : result.add(offset, Memory::writable(buffer));
  }
  refuse_overlap(result.ranges);
  return result;
}

void read_now(const Reader& reader, const Ranges& wanted) {
  const std::stop_source stop;
  run_blocking(stop, [&] {
    Reads reads;
    reads.start(reader, wanted, stop.get_token());
    reads.wait();
  });
}

nb::list read_bytes(NativeReader& reader, const std::vector<std::pair<uint64_t, size_t>>& offsets_and_lengths) {
  Ranges wanted;
  for (const auto& [offset, length] : offsets_and_lengths) wanted.add(offset, Memory::new_bytes(length));
  read_now(*reader, wanted);
  nb::list result;
  for (const Memory& memory : wanted.memory) result.append(memory.owner());
  return result;
}

uint64_t prefetch(NativeReader& reader, uint64_t offset, uint64_t length) {
  uint64_t bytes = 0;
  run_without_gil([&, &sdk = *reader] { bytes = sdk.prefetch(offset, length); });
  return bytes;
}

// _native.Read.
class Read {
 public:
  Read(const Reader& reader, const Targets& targets)
      : flight_(new Flight{ranges_of(targets), Owned(std::make_unique<Stoppable<Reads>>())}) {
    auto& [pending, stop] = *flight_->pending;
    run_blocking(stop, [&] { pending.start(reader, flight_->wanted, stop.get_token()); });
  }

  void wait() {
    const auto flight = std::move(flight_);
    if (!flight) return;
    auto& [pending, stop] = *flight->pending;
    run_blocking(stop, [&] { pending.wait(); });
  }

  void cancel() { flight_.reset(); }

 private:
  struct Flight {
    Ranges wanted;
    Owned<Stoppable<Reads>> pending;
  };

  std::unique_ptr<Flight> flight_;
};

NativeReader open_reader(NativeClient& client, const Name& name, const std::string& if_none_match,
                         const nb::bytes& customer_key) {
  const std::string secret(customer_key.c_str(), customer_key.size());
  return made([&, &sdk = *client.sdk](const std::stop_token& stop) {
    const auto& [bucket, key, version_id, if_match] = name;
    return sdk.open({bucket, key, Conditions{if_match, if_none_match}, version_id, stop, secret});
  });
}

uint64_t get_into(NativeClient& client, const Name& name, uint64_t offset, std::optional<uint64_t> length,
                  nb::handle buffer) {
  const Memory memory = Memory::writable(buffer);
  const std::stop_source stop;
  const auto& [bucket, key, version_id, if_match] = name;
  const GetRequest request{bucket, key, offset, length, Conditions{if_match}, Progress(), stop.get_token(), version_id};
  uint64_t bytes = 0;
  run_blocking(stop, [&, &sdk = *client.sdk] { bytes = sdk.get_object(request, memory.span()).bytes; });
  return bytes;
}

}  // namespace

void bind_reading(nb::module_& module) {
  nb::class_<Read>(module, "Read").def("wait", &Read::wait).def("cancel", &Read::cancel);
  nb::class_<NativeReader>(module, "Reader")
      .def_prop_ro("size", [](NativeReader& reader) { return reader->info().size; })
      .def_prop_ro("etag", [](NativeReader& reader) { return lenient_text(reader->info().etag); })
      .def_prop_ro("version_id", [](NativeReader& reader) { return lenient_text(reader->info().version_id); })
      .def_prop_ro("headers", [](NativeReader& reader) { return header_dict(reader->info().headers); })
      .def("start", [](NativeReader& reader, const Targets& targets) { return Read(*reader, targets); })
      .def("read_into", [](NativeReader& reader, const Targets& targets) { read_now(*reader, ranges_of(targets)); })
      .def("read_bytes", read_bytes)
      .def("prefetch", prefetch);
  module.def("open_reader", open_reader);
  module.def("get_into", get_into, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace crowfly::python
