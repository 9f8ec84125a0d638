#include "sdk/client/config.h"

#include <unistd.h>

#include <fstream>

#include "test/sdk/client/driven.h"
#include "test/support/scratch_folder.h"

namespace crowfly::test {
namespace {

// A home folder of its own, and no AWS_* variables. Nothing else in this program reads either.
struct Home {
  Home() {
    std::vector<std::string> names;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      if (text.starts_with("AWS_")) names.emplace_back(text.substr(0, text.find('=')));
    }
    for (const std::string& name : names) unsetenv(name.c_str());
    unsetenv("CROWFLY_ENDPOINTS");
    setenv("BOTO_CONFIG", "", 1);
    setenv("HOME", folder.path().c_str(), 1);
    std::filesystem::create_directory(folder.path() / ".aws");
  }

  void write(const char* name, const std::string& text) const { std::ofstream(folder.path() / ".aws" / name) << text; }

  ScratchFolder folder;
};

TEST_CASE("with nothing configured there is no endpoint, and making a client says so") {
  const Home home;
  Config config = Config::from_environment();
  CHECK_THROWS_WITH(Client(config), has_text("AWS_ENDPOINT_URL"));
  config.endpoint = "http://127.0.0.1:1";
  CHECK_THROWS_WITH(Client(config), has_text("AWS_ACCESS_KEY_ID"));
}

TEST_CASE("profiles are read as people save them, and variables outrank them") {
  const Home home;
  home.write("credentials",
             "\xEF\xBB\xBF[lab]\r\n# A comment\r\nAWS_ACCESS_KEY_ID = a\r\naws_secret_access_key=s=/\r\n");
  home.write("config",
             "[default]\nregion = other\n[profile  lab] ; A comment\ns3 =\n  region = nested\nregion = eu-1\n"
             "endpoint_url = http://127.0.0.1:1\nca_bundle = ~/ca.pem");
  setenv("AWS_PROFILE", "lab", 1);
  Config config = Config::from_environment();
  CHECK(config.credentials.access_key == "a");
  CHECK(config.credentials.secret_key == "s=/");
  CHECK(config.region == "eu-1");
  CHECK(config.endpoint == "http://127.0.0.1:1");
  CHECK(config.ca_bundle == home.folder.path() / "ca.pem");

  setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:2", 1);
  setenv("AWS_DEFAULT_REGION", "eu-2", 1);
  setenv("AWS_ACCESS_KEY_ID", "b", 1);
  setenv("AWS_SECRET_ACCESS_KEY", "t", 1);
  config = Config::from_environment();
  CHECK(config.endpoint == "http://127.0.0.1:2");
  CHECK(config.region == "eu-2");
  CHECK(config.credentials.access_key == "b");
  CHECK(config.credentials.secret_key == "t");
  CHECK(Config::from_environment("lab").credentials.access_key == "a");

  setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:3", 1);
  setenv("AWS_REGION", "eu-3", 1);
  CHECK(Config::from_environment().endpoint == "http://127.0.0.1:3");
  CHECK(Config::from_environment().region == "eu-3");
}

TEST_CASE("a services section gives S3's endpoint") {
  const Home home;
  home.write(
      "config",
      "[default]\nservices = mine\nendpoint_url = http://127.0.0.1:1\n"
      "[services mine]\nsts =\n  endpoint_url = http://127.0.0.1:3\ns3 =\n  endpoint_url = http://127.0.0.1:2\n");
  CHECK(Config::from_environment().endpoint == "http://127.0.0.1:2");
}

TEST_CASE("a missing profile or a malformed file is named, without its secrets") {
  const Home home;
  CHECK_THROWS_WITH(Config::from_environment("absent"), has_text("profile absent"));
  home.write("credentials", "[default]\nhunter2\n");
  CHECK_THROWS_WITH(Config::from_environment(), has_text("credentials, line 2") && !has_text("hunter2"));
}

TEST_CASE("keys and an endpoint that the program sets outrank whatever the profile says") {
  const Home home;
  for (const char* settings : {"credential_process = false", "sso_account_id = 1", "aws_access_key_id = a",
                               "role_arn = r\nsource_profile = absent", "services = absent"}) {
    CAPTURE(settings);
    home.write("config", std::string("[default]\n") + settings);
    Scripted rig(Config::from_environment());
    rig.http->reply({204});
    rig.s3.delete_bucket({"bucket"});
    CHECK_THAT(rig.http->seen.at(0).headers.at("authorization"), has_text("Credential=access/"));
  }
}

TEST_CASE("a credential_process runs when keys are first needed, and once for all clients of a Config") {
  const Home home;
  const std::filesystem::path answer = home.folder.path() / ".aws" / "answer";
  home.write("config", "[default]\nendpoint_url = http://127.0.0.1:1\ncredential_process = cat " + answer.string());
  const Config config = Config::from_environment();
  client::Context context(config);
  home.write("answer", R"({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "s"})");
  CHECK(context.service.credentials().access_key == "a");
  std::filesystem::remove(answer);
  CHECK(config.credentials_provider().access_key == "a");
}

TEST_CASE("the ways to keys that have an address of their own are refused when the client is made") {
  const Home home;
  setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1", 1);
  setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/keys", 1);
  CHECK_THROWS_WITH(Client(Config::from_environment()), has_text("put the whole URL in"));
  home.write("config", "[default]\nrole_arn = r\ncredential_source = Ec2InstanceMetadata");
  CHECK_THROWS_WITH(Client(Config::from_environment()), has_text("metadata service, which Crowfly does not support"));
}

TEST_CASE("another server's profile takes neither endpoint nor keys from the environment") {
  const Home home;
  home.write("config", "[profile bare]\n[profile role]\nrole_arn = r\ncredential_source = Environment");
  home.write("boto", "[Credentials]\naws_access_key_id = a\naws_secret_access_key = s");
  setenv("BOTO_CONFIG", "~/.aws/boto", 1);
  setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1", 1);
  setenv("AWS_ACCESS_KEY_ID", "b", 1);
  setenv("AWS_SECRET_ACCESS_KEY", "t", 1);
  CHECK(Config::from_environment("bare").credentials.access_key == "a");
  const Config bare = client::config_of_other_server("bare");
  CHECK(bare.credentials.access_key.empty());
  CHECK(bare.endpoint.empty());
  CHECK_THROWS_WITH(client::config_of_other_server("role").credentials_provider(), has_text("for the other server"));
}

TEST_CASE("an endpoint is a scheme, a host and perhaps a port") {
  CHECK(client::Endpoint::parse("https://gateway.test:443/").authority == "gateway.test");
  const auto bracketed = client::Endpoint::parse("http://[::1]:9000");
  CHECK(bracketed.host == "::1");
  CHECK(bracketed.authority == "[::1]:9000");
  for (const char* bad : {"127.0.0.1:9000", "ftp://a.test", "http://", "http://a.test/b", "http://a.test:99999",
                          "http://a.test?b", "http://u:p@a.test", "http://a b"}) {
    CAPTURE(bad);
    CHECK(code_of([&] { client::Endpoint::parse(bad); }) == "InvalidArgument");
  }
}

TEST_CASE("CROWFLY_ENDPOINTS outranks the AWS variables, unless it is empty") {
  const Home home;
  setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1", 1);
  setenv("CROWFLY_ENDPOINTS", "http://127.0.0.1:2,http://127.0.0.1:3", 1);
  CHECK(Config::from_environment().endpoint == "http://127.0.0.1:2,http://127.0.0.1:3");
  setenv("CROWFLY_ENDPOINTS", "", 1);
  CHECK(Config::from_environment().endpoint == "http://127.0.0.1:1");
}

TEST_CASE("a list of endpoints has one scheme and no empty entry") {
  using client::Endpoint;
  CHECK(Endpoint::parse_list("http://a.test , http://[::1]:9000,http://a.test:80/") ==
        std::vector{Endpoint::parse("http://a.test"), Endpoint::parse("http://[::1]:9000")});
  CHECK_THROWS_WITH(Endpoint::parse_list("http://a.test,https://b.test"), has_text("mix http and https"));
  CHECK_THROWS_WITH(Endpoint::parse_list("http://a.test,b.test"), has_text("b.test is not of the form"));
  for (const char* bad : {",", "http://a.test,", ",http://a.test", "http://a.test, ,http://b.test"}) {
    CAPTURE(bad);
    CHECK_THROWS_WITH(Endpoint::parse_list(bad), has_text("empty entry"));
  }
}

}  // namespace
}  // namespace crowfly::test
