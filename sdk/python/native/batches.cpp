#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "sdk/python/native/bindings.h"
#include "sdk/python/native/client.h"
#include "sdk/python/native/memory.h"

namespace crowfly::python {
namespace {

using NativeBatch = Owned<ObjectBatch>;

// Whether the version that the batch knew is gone, so that only a read by key can tell what the key means now.
bool is_outdated(const Error& error) {
  return error.kind() == ErrorKind::expired || error.http_status() == 404 || error.http_status() == 412;
}

// One whole object on its way.
struct Item {
  template <class Step>
  void attempt(const Step& step) try {
    step();
  } catch (const Error& error) {
    if (is_outdated(error)) {
      outdated = true;
    } else {
      failure = error;
    }
  }

  void start(const std::stop_token& stop) {
    const Reader reader = batch.open(index, stop);
    outdated = reader.info().size != range.buffer.size();
    if (!outdated) pending = reader.read_async({&range, 1}, stop);
  }

  ObjectBatch batch;
  size_t index;
  ReadRange range;
  Pending pending;
  bool outdated = false;
  std::optional<Error> failure;
};

// _native.Fetch. Many objects share each release of the GIL, which would otherwise cost more than a small read.
class Fetch {
 public:
  explicit Fetch(const std::vector<std::pair<NativeBatch*, size_t>>& entries) : flight_(std::make_unique<Flight>()) {
    auto& [items, stop] = *flight_->items;
    for (const auto& [batch, index] : entries) {
      const Memory& body = flight_->bodies.emplace_back(Memory::new_bytes((*batch)->object(index).size));
      items.push_back({**batch, index, ReadRange{0, body.span()}});
    }
    run_blocking(stop, [&] { until_failure(items, [&](Item& item) { item.start(stop.get_token()); }); });
  }

  nb::list wait() {
    nb::list results;
    const auto flight = std::move(flight_);
    if (!flight) return results;
    auto& [items, stop] = *flight->items;
    run_blocking(stop, [&] { until_failure(items, [](Item& item) { item.pending.wait(); }); });
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].failure) {
        results.append(error_object(*items[i].failure));
        break;
      }
      results.append(items[i].outdated ? nb::none() : flight->bodies[i].owner());
    }
    return results;
  }

  void cancel() { flight_.reset(); }

 private:
  struct Flight {
    std::vector<Memory> bodies;
    Owned<Stoppable<std::vector<Item>>> items{std::make_unique<Stoppable<std::vector<Item>>>()};
  };

  template <class Step>
  static void until_failure(std::vector<Item>& items, const Step& step) {
    for (Item& item : items) {
      item.attempt([&] { step(item); });
      if (item.failure) return;
    }
  }

  std::unique_ptr<Flight> flight_;
};

// Fills each object's buffers with its bytes, in order. One object's failure does not end the others' reads.
nb::list read_each(NativeBatch& batch, const std::vector<std::pair<size_t, std::vector<nb::object>>>& targets) {
  std::vector<Memory> memory;
  std::vector<std::vector<ReadRange>> ranges(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    uint64_t offset = 0;
    for (const nb::object& buffer : targets[i].second) {
      ranges[i].push_back({offset, memory.emplace_back(Memory::writable(buffer)).span()});
      offset += ranges[i].back().buffer.size();
    }
  }
  std::vector<std::optional<Error>> failures(targets.size());
  const auto each = [&failures](const auto& step) {
    for (size_t i = 0; i < failures.size(); ++i) {
      try {
        if (!failures[i]) step(i);
      } catch (const Error& error) {
        failures[i] = error;
      }
    }
  };
  const std::stop_source stop;
  run_blocking(stop, [&, &sdk = *batch] {
    const std::stop_token token = stop.get_token();
    std::vector<Pending> reads(targets.size());
    each([&](size_t i) { reads[i] = sdk.open(targets[i].first, token).read_async(ranges[i], token); });
    each([&](size_t i) { reads[i].wait(); });
  });
  nb::list results;
  for (const auto& failure : failures) results.append(failure ? error_object(*failure) : nb::none());
  return results;
}

NativeBatch open_batch(NativeClient& client, const std::string& bucket, const std::vector<std::string>& keys) {
  return made([&, &sdk = *client.sdk](const std::stop_token& stop) { return sdk.open_batch({bucket, keys, stop}); });
}

std::pair<NativeBatch, std::string> list_batch(NativeClient& client, const std::string& bucket,
                                               const std::string& prefix, const std::string& token) {
  ListRequest request{.bucket = bucket, .prefix = prefix, .continuation_token = token};
  std::string next_token;
  NativeBatch batch = made([&, &sdk = *client.sdk](const std::stop_token& stop) {
    request.stop = stop;
    const ListedBatch listed = sdk.list_batch(request);
    next_token = listed.next_continuation_token;
    return listed.batch;
  });
  return {std::move(batch), next_token};
}

NativeBatch restore_batch(NativeClient& client, const nb::bytes& saved) {
  const std::string_view text(saved.c_str(), saved.size());
  return made([text, &sdk = *client.sdk](const std::stop_token&) { return sdk.restore_batch(text); });
}

NativeReader open_entry(NativeBatch& batch, size_t index) {
  return made([index, &sdk = *batch](const std::stop_token& stop) { return sdk.open(index, stop); });
}

nb::bytes save(NativeBatch& batch) {
  const std::string saved = batch.even_if_inherited().save();
  return nb::bytes(saved.data(), saved.size());
}

nb::tuple keys_and_sizes(NativeBatch& batch) {
  nb::list keys;
  nb::list sizes;
  for (const ListedObject& object : batch->objects()) {
    keys.append(object.key);
    sizes.append(object.etag.empty() ? -1 : static_cast<int64_t>(object.size));
  }
  return nb::make_tuple(keys, sizes);
}

}  // namespace

void bind_batches(nb::module_& module) {
  nb::class_<NativeBatch>(module, "Batch")
      .def("keys_and_sizes", keys_and_sizes)
      .def("open", open_entry)
      .def("read_each", read_each)
      .def("save", save);
  nb::class_<Fetch>(module, "Fetch")
      .def(nb::init<const std::vector<std::pair<NativeBatch*, size_t>>&>())
      .def("wait", &Fetch::wait)
      .def("cancel", &Fetch::cancel);
  module.def("open_batch", open_batch);
  module.def("list_batch", list_batch);
  module.def("restore_batch", restore_batch);
}

}  // namespace crowfly::python
