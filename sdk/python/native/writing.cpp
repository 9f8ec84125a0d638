#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <mutex>

#include "sdk/python/native/bindings.h"
#include "sdk/python/native/client.h"
#include "sdk/python/native/gpu.h"
#include "sdk/python/native/memory.h"

namespace crowfly::python {
namespace {

nb::dict stored(const std::string& etag, const std::string& version_id, std::map<std::string, std::string> headers) {
  headers["etag"] = etag;
  if (!version_id.empty()) headers["x-amz-version-id"] = version_id;
  return header_dict(headers);
}

nb::dict stored(const PutResult& result) { return stored(result.etag, result.version_id, result.headers); }

// A Writer that any thread may call, and that is aborted if it is still open when the interpreter ends: the space of a
// writer that just vanishes is quarantined.
class SharedWriter {
 public:
  SharedWriter(const Client& client, PutRequest request)
      : writer_(client.open_writer(with_stop(std::move(request)))), at_exit_(exit_token(), [this] { abort(); }) {}
  ~SharedWriter() { abort(); }

  const std::stop_source& stop() const { return stop_; }

  // Returns how many writes there have been.
  uint64_t start(std::span<const std::byte> bytes) {
    const std::lock_guard lock(mutex_);
    writes_.push_back(writer_.write_async(bytes));
    return ended_ + writes_.size();
  }

  void write(ConstGpuSpan bytes) {
    const std::lock_guard lock(mutex_);
    writer_.write(bytes);
  }

  void wait(uint64_t count) {
    const std::lock_guard lock(mutex_);
    for (; ended_ < count && !writes_.empty(); writes_.pop_front(), ++ended_) writes_.front().wait();
  }

  PutResult commit() {
    const std::lock_guard lock(mutex_);
    return writer_.commit();
  }

  void abort() {
    stop_.request_stop();
    const std::lock_guard lock(mutex_);
    writer_.abort();
  }

 private:
  PutRequest with_stop(PutRequest request) const {
    request.stop = stop_.get_token();
    return request;
  }

  std::stop_source stop_;
  std::mutex mutex_;
  Writer writer_;
  std::deque<Pending> writes_;
  uint64_t ended_ = 0;
  std::stop_callback<std::function<void()>> at_exit_;
};

// _native.Writer. It keeps each buffer until its write has been waited for.
class NativeWriter {
 public:
  NativeWriter(NativeClient& client, PutRequest request)
      : writer_(std::make_unique<SharedWriter>(*client.sdk, std::move(request))) {}
  NativeWriter(const NativeWriter&) = delete;

  uint64_t start(nb::handle buffer) {
    Memory memory = Memory::readable(buffer);
    uint64_t ticket = 0;
    run([&](SharedWriter& writer) { ticket = writer.start(memory.span()); });
    in_use_.emplace(ticket, std::move(memory));
    return ticket;
  }

  void write_from_gpu(nb::handle buffer) {
    const GpuSpan source = gpu_span(buffer);
    run([&](SharedWriter& writer) { writer.write(source); });
  }

  void wait(uint64_t ticket) {
    run([&](SharedWriter& writer) { writer.wait(ticket); });
    release(ticket);
  }

  nb::dict commit() {
    PutResult result;
    run([&](SharedWriter& writer) { result = writer.commit(); });
    release(UINT64_MAX);
    return stored(result);
  }

  void abort() {
    if (!writer_.is_inherited()) run_without_gil([&writer = *writer_] { writer.abort(); });
    release(UINT64_MAX);
  }

 private:
  void run(const std::function<void(SharedWriter&)>& step) {
    SharedWriter& writer = *writer_;
    try {
      run_blocking(writer.stop(), [&] { step(writer); });
    } catch (...) {
      abort();
      throw;
    }
  }

  // One at a time, since freeing a buffer may run Python code that calls this again.
  void release(uint64_t ticket) {
    while (!in_use_.empty() && in_use_.begin()->first <= ticket) in_use_.extract(in_use_.begin());
  }

  std::map<uint64_t, Memory> in_use_;
  Owned<SharedWriter> writer_;  // After the memory, so that it ends first.
};

nb::dict put(NativeClient& client, PutRequest request, nb::handle buffer) {
  const Memory memory = Memory::readable(buffer);
  const std::stop_source stop;
  request.stop = stop.get_token();
  PutResult result;
  run_blocking(stop, [&, &sdk = *client.sdk] { result = sdk.put_object(request, memory.span()); });
  return stored(result);
}

nb::list put_many(NativeClient& client, const PutRequest& common,
                  const std::vector<std::pair<std::string, nb::object>>& objects) {
  const std::stop_source stop;
  PutObjectsRequest request{.bucket = common.bucket, .stop = stop.get_token()};
  std::vector<Memory> memory;
  memory.reserve(objects.size());
  request.objects.reserve(objects.size());
  for (const auto& [key, buffer] : objects) {
    memory.push_back(Memory::readable(buffer));
    request.objects.push_back(
        {key, memory.back().span(), common.attributes, common.tags, common.lock, common.encryption});
  }
  std::vector<PutResult> results;
  run_blocking(stop, [&, &sdk = *client.sdk] { results = sdk.put_objects(request); });
  nb::list replies;
  for (const PutResult& result : results) replies.append(stored(result));
  return replies;
}

nb::dict put_part(NativeClient& client, const std::array<std::string, 3>& upload, unsigned number, nb::handle buffer,
                  std::string algorithm, const nb::bytes& customer_key) {
  const Memory memory = Memory::readable(buffer);
  const std::stop_source stop;
  const std::string secret(customer_key.c_str(), customer_key.size());
  const auto& [bucket, key, upload_id] = upload;
  const UploadPartRequest request{MultipartUpload{bucket, key, upload_id, secret}, number, stop.get_token(),
                                  std::move(algorithm)};
  Part part;
  run_blocking(stop, [&, &sdk = *client.sdk] { part = sdk.upload_part(request, memory.span()); });
  return stored(part.etag, {}, part.headers);
}

void rename_objects(NativeClient& client, std::string bucket, const std::vector<std::array<std::string, 4>>& renames) {
  const std::stop_source stop;
  RenameRequest request{std::move(bucket), {}, stop.get_token()};
  for (const auto& [source, key, if_match, if_none_match] : renames) {
    Rename& rename = request.renames.emplace_back();
    rename.source_key = source;
    rename.key = key;
    rename.conditions = Conditions{if_match, if_none_match};
  }
  run_blocking(stop, [&, &sdk = *client.sdk] { sdk.rename_objects(request); });
}

void retain(PutRequest& request, bool compliance, int64_t until_ms) {
  request.lock.mode = compliance ? LockMode::compliance : LockMode::governance;
  request.lock.retain_until = Time(std::chrono::milliseconds(until_ms));
}

void bind_request(nb::module_& module) {
  nb::class_<Attributes>(module, "Attributes")
      .def_rw("content_type", &Attributes::content_type)
      .def_rw("cache_control", &Attributes::cache_control)
      .def_rw("content_disposition", &Attributes::content_disposition)
      .def_rw("content_encoding", &Attributes::content_encoding)
      .def_rw("content_language", &Attributes::content_language)
      .def_rw("expires", &Attributes::expires)
      .def_rw("metadata", &Attributes::metadata);
  nb::class_<Conditions>(module, "Conditions")
      .def_rw("if_match", &Conditions::if_match)
      .def_rw("if_none_match", &Conditions::if_none_match);
  nb::class_<PutRequest>(module, "PutRequest")
      .def(nb::init<std::string, std::string>())
      .def_rw("attributes", &PutRequest::attributes)
      .def_rw("conditions", &PutRequest::conditions)
      .def_rw("size", &PutRequest::size, nb::for_setter(nb::arg().none()))
      .def_rw("tags", &PutRequest::tags)
      .def("encrypt",
           [](PutRequest& request, bool server_side, const nb::bytes& customer_key) {
             request.encryption = {server_side, std::string(customer_key.c_str(), customer_key.size())};
           })
      .def("retain", retain)
      .def("hold", [](PutRequest& request) { request.lock.legal_hold = true; });
}

}  // namespace

void bind_writing(nb::module_& module) {
  bind_request(module);
  nb::class_<NativeWriter>(module, "Writer")
      .def(nb::init<NativeClient&, PutRequest>())
      .def("start", &NativeWriter::start)
      .def("write_from_gpu", &NativeWriter::write_from_gpu)
      .def("wait", &NativeWriter::wait)
      .def("commit", &NativeWriter::commit)
      .def("abort", &NativeWriter::abort);
  module.def("put", put);
  module.def("put_many", put_many);
  module.def("put_part", put_part);
  module.def("rename_objects", rename_objects);
}

}  // namespace crowfly::python
