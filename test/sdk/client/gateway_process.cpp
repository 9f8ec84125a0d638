#include "test/sdk/client/gateway_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "platform/descriptor.h"

namespace crowfly::test {
namespace {

constexpr const char* kAccessKey = "TESTACCESSKEY0000000";
constexpr const char* kSecretKey = "a-long-secret-for-tests-on-loopback";

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> all;
  all.reserve(words.size() + 1);
  for (std::string& word : words) all.push_back(word.data());
  all.push_back(nullptr);
  return all;
}

}  // namespace

HttpReply Tap::send(const HttpRequest& request) {
  if (unplugged) throw HttpFailure(HttpFailure::Stage::unsent, "unplugged");
  const std::string route = request.target.substr(request.target.rfind('/') + 1);
  HttpReply reply = real_->send(request);
  std::unique_lock lock(mutex_);
  ++counts_[route];
  const auto action = actions_.extract(route);
  lock.unlock();
  if (action) action.mapped()(reply);
  return reply;
}

int Tap::count(const std::string& route) const {
  const std::lock_guard lock(mutex_);
  return counts_.contains(route) ? counts_.at(route) : 0;
}

void Tap::after_next(const std::string& route, std::function<void(HttpReply&)> action) {
  const std::lock_guard lock(mutex_);
  actions_.emplace(route, std::move(action));
}

void Tap::lose_next_reply(const std::string& route) {
  after_next(route, [](HttpReply&) { throw HttpFailure(HttpFailure::Stage::sent, "the reply was lost"); });
}

ServerProcess::ServerProcess(std::vector<std::string> arguments) {
  std::vector<std::string> variables{std::string("CROWFLY_ROOT_ACCESS_KEY=") + kAccessKey,
                                     std::string("CROWFLY_ROOT_SECRET_KEY=") + kSecretKey};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).find("SAN_OPTIONS=") != std::string_view::npos) variables.emplace_back(*entry);
  }
  const std::vector<char*> argv = pointers(arguments);
  const std::vector<char*> envp = pointers(variables);
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  const platform::Descriptor output(ends[0], "pipe");
  {
    const platform::Descriptor childs_end(ends[1], "pipe");
    process_ = fork();
    if (process_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(childs_end.get(), STDOUT_FILENO);
      execve(argv[0], argv.data(), envp.data());
      _exit(127);
    }
  }
  REQUIRE(process_ > 0);
  std::string line;
  for (char letter = 0; read(output.get(), &letter, 1) == 1 && letter != '\n';) line += letter;
  constexpr std::string_view kBeforeUrl = "serving ";
  REQUIRE_THAT(line, has_text(std::string(kBeforeUrl)));
  url_ = line.substr(line.find(kBeforeUrl) + kBeforeUrl.size());
}

ServerProcess::~ServerProcess() {
  kill(process_, SIGCONT);
  kill(process_, SIGTERM);
  int status = -1;
  waitpid(process_, &status, 0);
  CHECK(status == 0);
}

void ServerProcess::freeze() const {
  kill(process_, SIGSTOP);
  waitpid(process_, nullptr, WUNTRACED);
}

void ServerProcess::thaw() const { kill(process_, SIGCONT); }

GatewayProcess::GatewayProcess(std::string lease, std::string size, std::string target)
    : lease_(std::move(lease)), size_(std::move(size)), target_(std::move(target)) {
  start();
  client(Path::gateway).create_bucket({"bucket"});
}

void GatewayProcess::restart() {
  process_.reset();
  start();
}

void GatewayProcess::start() {
  std::vector<std::string> arguments{CROWFLY_GATEWAY, "--data", folder_.path(), "--listen", address_,
                                     "--lease",       lease_,   "--log-level",  "error"};
  arguments.emplace_back(target_.empty() ? "--embedded-size" : "--target");
  arguments.push_back(target_.empty() ? size_ : target_);
  address_ = process_.emplace(std::move(arguments)).url().substr(std::string_view("http://").size());
}

Tapped GatewayProcess::connect(Config config, client::Dependencies dependencies) const {
  config.endpoint = "http://" + address_;
  config.credentials = {kAccessKey, kSecretKey};
  const auto tap = std::make_shared<Tap>(config);
  dependencies.http = tap;
  const auto context = std::make_shared<client::Context>(std::move(config), std::move(dependencies));
  return {tap, context, Client(context)};
}

void wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("gave up waiting");
    std::this_thread::sleep_for(20ms);
  }
}

bool same(std::span<const std::byte> a, std::span<const std::byte> b) {
  return platform::chars_of(a) == platform::chars_of(b);
}

bool holds(const Client& s3, const std::string& key, std::span<const std::byte> bytes) {
  return text_of(s3, {"bucket", key}) == platform::chars_of(bytes);
}

}  // namespace crowfly::test
