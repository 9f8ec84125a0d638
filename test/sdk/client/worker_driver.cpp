// crowfly-worker-driver BUCKET KEY FILE TRANSPORT WORKERS ROUNDS [NEW-KEY]: as a data loader does, it forks workers
// that read an object, and kills them in the middle of their work once each has read it. It exits with 0 if every read
// gave the file's bytes by that transport, and its own descriptors are as they were. Last, it writes them to NEW-KEY.

#include <crowfly/client.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

struct Job {
  crowfly::GetRequest request;
  std::vector<char> bytes;
  std::string transport;
};

crowfly::Client new_client() {
  crowfly::Config config = crowfly::Config::from_environment();
  config.path = crowfly::Path::direct;
  config.connect_timeout = std::chrono::minutes(1);
  return crowfly::Client(config);
}

void read_and_check(const crowfly::Client& s3, const Job& job) {
  std::vector<char> found(job.bytes.size());
  const std::string transport = s3.get_object(job.request, std::as_writable_bytes(std::span(found))).route.transport;
  if (transport != job.transport) throw std::runtime_error("a read went by " + transport);
  if (found != job.bytes) throw std::runtime_error("a read gave other bytes");
}

// Closing `ready` says that it has read once.
[[noreturn]] void work(const Job& job, int ready) {
  try {
    const crowfly::Client s3 = new_client();
    read_and_check(s3, job);
    close(ready);
    for (;; usleep(500'000)) read_and_check(s3, job);
  } catch (const std::exception& error) {
    std::cerr << "a worker: " << error.what() << '\n';
  }
  _exit(1);
}

void run_round(const Job& job, int count) {
  std::array<int, 2> ready{};
  if (pipe(ready.data()) != 0) throw std::runtime_error("cannot make a pipe");
  std::vector<pid_t> workers(count);
  for (pid_t& worker : workers) {
    worker = fork();
    if (worker == 0) work(job, ready[1]);
  }
  close(ready[1]);
  char none = 0;
  bool is_sound = read(ready[0], &none, 1) == 0;
  close(ready[0]);
  for (const pid_t worker : workers) {
    int status = 0;
    is_sound &= worker > 0 && kill(worker, SIGKILL) == 0 && waitpid(worker, &status, 0) == worker &&
                WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  }
  if (!is_sound) throw std::runtime_error("a worker failed");
}

auto count_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

}  // namespace

int main(int count, char** words) try {
  if (count < 7) throw std::runtime_error("give a bucket, key, file and transport, and numbers of workers and rounds");
  std::ifstream file(words[3], std::ios::binary);
  const Job job{{words[1], words[2]}, {std::istreambuf_iterator(file), {}}, words[4]};
  const crowfly::Client s3 = new_client();
  for (int thread = 0; thread < 2; ++thread) read_and_check(s3, job);
  const auto descriptors = count_descriptors();
  for (int round = std::stoi(words[6]); round > 0; --round) {
    run_round(job, std::stoi(words[5]));
    read_and_check(s3, job);
  }
  if (count_descriptors() > descriptors) throw std::runtime_error("it has more descriptors than it began with");
  if (count > 7) s3.put_object({words[1], words[7]}, std::as_bytes(std::span(job.bytes)));
} catch (const std::exception& error) {
  std::cerr << "crowfly-worker-driver: " << error.what() << '\n';
  return 1;
}
