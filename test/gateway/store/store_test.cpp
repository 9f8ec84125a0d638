#include "test/gateway/store/rig.h"

using namespace crowfly;
using namespace crowfly::gateway;

TEST_CASE_METHOD(Rig, "random work in a tight pool agrees with a map, through power cuts, and leaks nothing") {
  const uint64_t seed = GENERATE(range(0, 4));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  std::map<std::string, std::string> model;
  std::map<std::optional<Code>, int> put_results;
  const auto any_key = [&] { return std::to_string(random() % 12); };

  for (int step = 0; step < 200; ++step) {
    const std::string key = any_key();
    const uint64_t choice = random() % 20;
    if (choice < 9) {
      const std::string text = random_text(random() % (9 << 20 >> random() % 3 * 5), random());
      const size_t cut_at = choice == 0 ? random() % (text.size() + 1) : SIZE_MAX;
      const auto refusal = refusal_of([&] { put(key, text, cut_at); });
      ++put_results[refusal];
      if (!refusal) model[key] = text;
    } else if (choice < 11) {
      remove(key);
      model.erase(key);
    } else if (choice < 13 && model.contains(key)) {
      const CopyRequest request{ObjectName{"bucket", key}, {}, [](const Resolved&) {}, {"bucket", any_key()}};
      wait([&] { return running->store.copy(request); });
      model[request.destination.key] = model[key];
    } else if (choice < 15) {
      sweep_after(20s);
      devices.lose_power();
    } else if (!model.contains(key)) {
      REQUIRE(refusal_of([&] { open(key); }) == Code::no_such_key);
    } else if (const std::string& text = model[key]; !text.empty()) {
      const uint64_t first = random() % text.size();
      const uint64_t length = 1 + random() % text.size();
      REQUIRE(holds(open(key, {Selection::Kind::range, first, first + length - 1}), text.substr(first, length)));
    }
    if (step % 20 == 0) audit();
  }
  CHECK(put_results[Code::insufficient_storage] > 0);
  CHECK(put_results[Code::incomplete_body] > 0);
  CHECK(put_results.size() == 3);

  devices.lose_power();
  for (const auto& [key, text] : model) {
    REQUIRE(holds(open(key), text));
    remove(key);
  }
  sweep_after(0s);
  sweep_after(30s);
  wait([&] { return running->arenas.close_all(); });
  CHECK(audit()["free"] == kPoolBlocks);
}

TEST_CASE_METHOD(Rig, "a large object is striped over all devices") {
  put("key", random_text(3 << 20, 1));
  CHECK(open("key")->resolved.layout.pieces.at(0).segments.at(0).shards.size() == kDevices);
}

TEST_CASE_METHOD(Rig, "a connection that breaks at any command moves the upload, and doubtful space is quarantined") {
  buffer_bytes = 32 << 20;  // Without parity, an upload can move only while memory holds all of it.
  start();
  const std::string old_text = random_text(3 << 20, 1);
  const std::string new_text = random_text(6 << 20, 2);
  put("key", old_text);
  const int command = GENERATE(0, 1, 2, 3);  // Two of data, the table, and the Flush.
  devices.fail_after(2, command);
  put("key", new_text);
  devices.lose_power();
  CHECK(holds(open("key"), new_text));
  wait([&] { return running->arenas.run_once(); });
  CHECK((audit()["quarantined"] >= (2 << 20) / layout::kBlockBytes) == (command < 3));
}

TEST_CASE_METHOD(Rig, "writes pass over a device that is down, and use it again once it is back") {
  const std::string text = random_text(3 << 20, 1);
  const auto width = [&] {
    put("key", text);
    return open("key")->resolved.layout.pieces.at(0).segments.at(0).shards.size();
  };
  devices.with(2, [](test::MemoryDevice& device) { device.reachable = false; });
  CHECK(width() == 2);
  devices.with(2, [](test::MemoryDevice& device) { device.reachable = true; });
  wait([&] { return running->arenas.run_once(); });
  CHECK(width() == 3);
}

TEST_CASE_METHOD(Rig, "a crashed gateway's arena is quarantined, and a stopped one's is free") {
  put("key", "text");
  const bool crashed = GENERATE(false, true);
  if (!crashed) wait([&] { return running->arenas.close_all(); });
  start();
  auto blocks = audit();
  CHECK(blocks["reserved"] == 0);
  CHECK(blocks["quarantined"] == (crashed ? 15 : 0));  // An arena starts small, so a crash loop cannot eat the pool.
  CHECK(holds(open("key"), "text"));
}
