#include "test/fuzz/fuzzer.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>

#include "platform/text.h"

namespace crowfly::fuzz {
namespace {

void write_file(const std::string& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  require(static_cast<bool>(file << bytes << std::flush), "the folder can be written, and has a corpus folder");
}

void prepare(const std::string& folder) {
  int count = 0;
  for (const std::string& seed : seeds()) {
    write_file(folder + "/corpus/seed-" + std::to_string(++count), seed);
    require(run(seed), ("seed " + std::to_string(count) + " is accepted").c_str());
  }
  std::string lines;
  for (const std::string& word : dictionary()) {
    lines += '"';
    for (const char& byte : word) lines += "\\x" + platform::to_hex({&byte, 1});
    lines += "\"\n";
  }
  write_file(folder + "/dictionary", lines);
}

}  // namespace

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "ERROR: this does not hold: %s\n", property);
  std::abort();
}

std::vector<std::string_view> split(std::string_view bytes, uint8_t seed) {
  constexpr size_t kMaxPieces = 100;
  std::minstd_rand random(seed + 1);
  const size_t longest = size_t{1} << seed % 10;
  std::vector<std::string_view> pieces;
  for (Input input(bytes); !input.empty();) {
    pieces.push_back(input.bytes(pieces.size() + 1 == kMaxPieces ? bytes.size() : 1 + random() % longest));
  }
  return pieces;
}

}  // namespace crowfly::fuzz

// With --prepare FOLDER, writes FOLDER/corpus/seed-* and FOLDER/dictionary, and stops.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  if (*count != 3 || (*arguments)[1] != std::string_view("--prepare")) return 0;
  crowfly::fuzz::prepare((*arguments)[2]);
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  crowfly::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
