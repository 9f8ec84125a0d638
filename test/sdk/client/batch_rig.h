#pragma once

// What the tests of batches share.

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {

inline std::string contents_of(const Reader& reader) {
  Bytes bytes(reader.info().size);
  reader.read(0, bytes);
  return std::string(platform::chars_of(bytes));
}

inline std::string read(const ObjectBatch& batch, size_t index) { return contents_of(batch.open(index)); }

inline std::vector<std::string> read_together(const ObjectBatch& batch, const std::vector<size_t>& indices) {
  std::vector<std::string> texts(indices.size());
  std::vector<ObjectRead> reads;
  for (size_t place = 0; place < indices.size(); ++place) {
    texts[place].resize(batch.object(indices[place]).size);
    reads.push_back({indices[place], std::as_writable_bytes(std::span(texts[place]))});
  }
  batch.read_async(reads).wait();
  return texts;
}

// A real gateway, and a client of it whose clock stands still, so that the requests it makes are exactly known.
struct BatchRig {
  explicit BatchRig(Path path = Path::direct, std::string lease = "30s")
      : gateway(std::move(lease)), writer(gateway.client(Path::gateway)), reader(connect(path)), s3(reader.s3) {}

  Tapped connect(Path path = Path::direct) const {
    return gateway.connect({.path = path}, {.clock = clock, .renews_in_background = false});
  }

  PutResult put(const std::string& key, std::string_view text) const {
    return writer.put_object({"bucket", key}, platform::bytes_of(text));
  }

  // Each object holds its key.
  ObjectBatch make(const std::vector<std::string>& keys) const {
    for (const std::string& key : keys) put(key, key);
    return s3.open_batch({"bucket", keys});
  }

  // The protocol's requests since this was last called, as in "1 batch, 2 renew". The list of devices is left out.
  std::string asked() {
    std::string text;
    const auto note = [&](const std::string& name, int total) {
      const int count = total - std::exchange(seen[name], total);
      if (count > 0) text.append(text.empty() ? "" : ", ").append(std::to_string(count) + ' ' + name);
    };
    int others = static_cast<int>(s3.stats().requests) - reader.tap->count("devices");
    for (const char* route : {"batch", "list", "renew", "hold"}) {
      note(route, reader.tap->count(route));
      others -= reader.tap->count(route);
    }
    note("other", others);
    return text;
  }

  GatewayProcess gateway;
  std::shared_ptr<DrivenClock> clock = std::make_shared<DrivenClock>();
  const Client writer;
  const Tapped reader;
  const Client s3;
  std::map<std::string, int> seen;
};

}  // namespace crowfly::test
