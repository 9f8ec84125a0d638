"""The crowfly command acts as the identity that boto3 acts as, or as none."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
from unittest import mock

import boto3
import botocore.loaders
import botocore.session
import pytest
from botocore.compat import compat_shell_split
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness import browser
from harness.identities import Identities, in_seconds
from harness.objects import MIB, Bucket, random_bytes
from harness.process import PATIENCE_S, clean_environment, program, wait_until

LOADER = botocore.loaders.create_loader()  # Shared, since reading the models takes longer than all else.
ARN = "arn:aws:iam::123456789012:role"
FILES = {"credentials": ".aws/credentials", "config": ".aws/config", "boto": ".boto"}
# botocore lets some bad settings through to errors of Python's own.
BOTO3_ERRORS = (BotoCoreError, ClientError, AttributeError, OSError, RuntimeError, TypeError, ValueError, IndexError)


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = {name}-secret\n"


def role(name, source="default"):
    return f"role_arn = {ARN}/{name}\nsource_profile = {source}\n"


def printed(name, **more):
    return json.dumps({"Version": 1, "AccessKeyId": name, "SecretAccessKey": f"{name}-secret"} | more)


def process(name, **more):
    return f"credential_process = echo {shlex.quote(printed(name, **more))}\n"


DEFAULT = "[default]\n" + keys("default")
ENV = {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "env-secret"}
WEB = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": f"{ARN}/web", "token": "a.b+c/d=\n"}
AGENT = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{main}/agent?b=1&a=%2F"}
JOB = {"credentials": DEFAULT, "AWS_PROFILE": "job"}
TWO = {"credentials": DEFAULT + "[a]\n" + keys("a") + "[b]\n" + keys("b")}
NO_VARIABLE = {"AWS_ENDPOINT_URL": None}


class Machine:
    """A home folder and variables, beside two servers."""

    def __init__(self, folder, main, other):
        self.folder, self.servers = folder, {"main": main, "other": other}
        (folder / ".aws").mkdir()

    def set_up(self, profile=None, **things):
        """A name in capitals is a variable, and any other a file. {main} and {other} stand for the servers' URLs."""
        self.profile = profile
        self.environment = clean_environment(self.folder) | {"AWS_DEFAULT_REGION": "us-east-1"}
        for name, text in ({"AWS_ENDPOINT_URL": "{main}"} | things).items():
            if text is None:
                self.environment.pop(name, None)
                continue
            filled = text
            for label, server in self.servers.items():
                filled = filled.replace(f"{{{label}}}", server.url)
            if name.isupper():
                self.environment[name] = filled
            else:
                (self.folder / FILES.get(name, name)).write_bytes(filled.encode())
        return self

    def take(self):
        return [{"server": label} | one for label, server in self.servers.items() for one in server.take()]

    def in_boto3(self, use):
        """Returns None if boto3 refuses."""

        def stay_here(request, **_):
            assert any(request.url.startswith(one.url + "/") for one in self.servers.values()), request.url

        with mock.patch.dict(os.environ, self.environment, clear=True):
            core = botocore.session.Session()
            core.register_component("data_loader", LOADER)
            core.register("before-send", stay_here)
            core.set_default_client_config(Config(retries={"total_max_attempts": 1}))
            paths = list(LOADER.search_paths)
            try:
                return use(boto3.Session(botocore_session=core, profile_name=self.profile))
            except BOTO3_ERRORS:
                return None
            finally:
                LOADER.search_paths[:] = paths

    def start(self, *words):
        command = [program("crowfly"), *words, *(["--profile", self.profile] if self.profile else [])]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, env=self.environment, text=True, errors="replace", **pipes)

    def crowfly(self, *words, feed=""):
        """Returns its errors, which are empty only if it succeeded."""
        with self.start(*words or ["ls"]) as child:
            errors = child.communicate(feed, PATIENCE_S)[1]
        assert child.returncode == (1 if errors else 0), errors
        assert "-secret" not in errors
        return errors


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Identities() as main, Identities() as other:
        yield Machine(tmp_path, main, other)


def case(name, expected, **things):
    return pytest.param(expected, things, id=name)


# The access key that must reach S3.
ACCEPTED = [
    case("variables outrank files", "env", **ENV, credentials=DEFAULT),
    case("variables outrank AWS_PROFILE", "env", **ENV, **JOB, config="[profile job]\n" + role("r")),
    case("--profile outranks variables", "a", **ENV, **TWO, **WEB, profile="a", AWS_DEFAULT_PROFILE="b"),
    case("both tokens", "env", **ENV, AWS_SECURITY_TOKEN="old", AWS_SESSION_TOKEN="new"),
    case("an empty token", "env", **ENV, AWS_SECURITY_TOKEN="", AWS_SESSION_TOKEN="new"),
    case("variables that expire", "env", **ENV, AWS_CREDENTIAL_EXPIRATION="2999-01-01T00:00:00+00:00"),
    case("a secret alone", "default", credentials=DEFAULT, AWS_SECRET_ACCESS_KEY="x", AWS_SESSION_TOKEN="y"),
    case("an empty access key variable", "default", credentials=DEFAULT, AWS_ACCESS_KEY_ID=""),
    case("both profile variables", "b", **TWO, AWS_PROFILE="a", AWS_DEFAULT_PROFILE="b"),
    case("both tokens in a file", "default", credentials=DEFAULT + "aws_session_token=n\naws_security_token=o\n"),
    case(
        "credentials outrank config",
        "default",
        credentials=DEFAULT,
        config="[default]\naws_session_token=t\n" + keys("c"),
    ),
    case(
        "a secret alone in a file",
        "c",
        credentials="[default]\naws_secret_access_key=x",
        config="[default]\n" + keys("c"),
    ),
    case("a quoted profile", "c", config="[profile 'my lab']\n" + keys("c"), AWS_PROFILE="my lab"),
    case("the later default", "b", config=f"[profile default]\n{keys('a')}[default]\n{keys('b')}"),
    case(
        "[DEFAULT]",
        "all",
        credentials=f"[DEFAULT]\n{keys('all')}[a]\n",
        config="[profile a]\n" + keys("c"),
        profile="a",
    ),
    case("blanks in a heading", "c", credentials="[ default ]\n" + keys("a"), config="[default]\n" + keys("c")),
    case("an indented heading", "a", credentials=f"[default]\n{keys('a')}note = x\n  [b]\n  aws_session_token = t\n"),
    case("nested keys", "c", config=f"[default]\n{keys('c')}s3 =\n  aws_access_key_id = nested\n"),
    case("Windows and no-break spaces", "a", credentials="[default]\r\n" + keys("a").replace("\n", "\u00a0\r\n")),
    case("files by variables", "a", **TWO, AWS_SHARED_CREDENTIALS_FILE="$HOME/k", k="[default]\n" + keys("a")),
    case("an empty file name", "c", **TWO, AWS_SHARED_CREDENTIALS_FILE="", config="[default]\n" + keys("c")),
    case("a folder for a file", "default", **TWO, AWS_CONFIG_FILE="~/.aws"),
    case("a role", "r", **JOB, config="[profile job]\n" + role("r")),
    case("a role outranks keys", "r", **JOB, config="[profile job]\n" + role("r") + keys("own")),
    case("a role in the credentials file", "r", credentials=DEFAULT + "[job]\n" + role("r"), profile="job"),
    case(
        "a role's options",
        "r",
        **JOB,
        config=f"[profile job]\n{role('r')}external_id = a&b=c+d\nduration_seconds = 900\nrole_session_name = me@x\n",
    ),
    case("a duration that is no number", "r", **JOB, config=f"[profile job]\n{role('r')}duration_seconds = 1h\n"),
    case("a role's region", "r", **JOB, config=f"[profile job]\n{role('r')}region = eu-1\n", AWS_DEFAULT_REGION=None),
    case("a chain", "r2", **JOB, config=f"[profile job]\n{role('r2', 'one')}[profile one]\n{role('r1')}"),
    case(
        "keys end a chain",
        "r2",
        **JOB,
        config=f"[profile job]\n{role('r2', 'one')}[profile one]\n{role('r1')}{keys('k')}",
    ),
    case("its own source", "r", credentials=DEFAULT, config="[default]\n" + role("r")),
    case("a process as source", "r", **JOB, config=f"[profile job]\n{role('r', 'p')}[profile p]\n{process('p')}"),
    case("a source ignores variables", "r", **JOB, **WEB, config="[profile job]\n" + role("r")),
    case(
        "source Environment",
        "r",
        **ENV,
        profile="j",
        config=f"[profile j]\nrole_arn={ARN}/r\ncredential_source=Environment",
    ),
    case("source EcsContainer", "r", **AGENT, config=f"[default]\nrole_arn={ARN}/r\ncredential_source=EcsContainer"),
    case("web identity outranks files", "web", **WEB, credentials=DEFAULT, AWS_ROLE_SESSION_NAME="pod"),
    case("variables outrank web identity", "env", **WEB, **ENV),
    case("a role variable alone", "default", credentials=DEFAULT, AWS_ROLE_ARN=f"{ARN}/web"),
    case(
        "web identity in a profile",
        "w",
        token="a.b.c",
        config=f"[default]\n{role('w', 'x')}web_identity_token_file=token",
    ),
    case(
        "web identity in both",
        "web",
        token="a.b.c",
        AWS_ROLE_ARN=f"{ARN}/web",
        config="[default]\nweb_identity_token_file=token",
    ),
    case(
        "a process", "p", config="[default]\n" + process("p", SessionToken="t", Expiration="2999-01-01 00:00:00+01:00")
    ),
    case("a process outranks config", "p", config="[default]\n" + keys("c") + process("p", SessionToken=None)),
    case("credentials outrank a process", "default", credentials=DEFAULT + process("p")),
    case(
        "a process has no shell",
        "p",
        config='[default]\ncredential_process = cat\n  "a b"\\ $HOME;*\n',
        **{"a b $HOME;*": printed("p")},
    ),
    case("an SSO session alone", "default", credentials=DEFAULT, config="[default]\nsso_region = x\n"),
    case("credentials outrank a login", "default", credentials=DEFAULT, config="[default]\nlogin_session = x\n"),
    case("~/.boto", "b", **AGENT, boto="[Credentials]\n" + keys("b")),
    case("BOTO_CONFIG", "k", boto="[Credentials]\n" + keys("b"), BOTO_CONFIG="k", k="[Credentials]\n" + keys("k")),
    case("the EC2 tools' file", "e", AWS_CREDENTIAL_FILE="e", e="x\nAWSAccessKeyId=e\nAWSSecretKey = e-secret\n"),
    case("a container", "agent", **AGENT, AWS_CONTAINER_AUTHORIZATION_TOKEN="Bearer a"),
    case(
        "a container's token file",
        "agent",
        **AGENT,
        AWS_CONTAINER_AUTHORIZATION_TOKEN="a",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="token",
        token="b",
    ),
    case("files outrank a container", "default", **AGENT, credentials=DEFAULT),
    case("STS by variable", "r", **JOB, config="[profile job]\n" + role("r"), AWS_ENDPOINT_URL_STS="{other}/sts"),
    case("S3 by variable", "web", **WEB, AWS_ENDPOINT_URL_S3="{other}"),
    case(
        "STS by services",
        "r",
        **JOB,
        **NO_VARIABLE,
        config=f"[profile job]\n{role('r')}services = s\nendpoint_url = {{main}}\n"
        "[services s]\nsts =\n  endpoint_url = {other}\n",
    ),
    case(
        "the source's endpoint is not used",
        "r",
        **JOB,
        **NO_VARIABLE,
        config=f"[default]\nendpoint_url = {{other}}\n[profile job]\n{role('r')}endpoint_url = {{main}}\n",
    ),
    case("a variable before missing services", "default", credentials=DEFAULT, config="[default]\nservices = s\n"),
]


@pytest.mark.parametrize(("key", "things"), ACCEPTED)
def test_it_makes_the_requests_that_boto3_makes(machine, key, things):
    assert machine.set_up(**things).in_boto3(lambda session: session.client("s3").list_buckets())
    theirs = machine.take()
    assert machine.crowfly() == ""
    assert machine.take() == theirs
    assert [one["key"] for one in theirs if one["call"] == "S3"] == [key]


# What the message must say. Most have other keys within reach.
REFUSED = [
    case("nothing", "no credentials are configured"),
    case("half the variables", "without AWS_SECRET_ACCESS_KEY", **TWO, AWS_ACCESS_KEY_ID="env"),
    case("expired variables", "expired at", **TWO, **ENV, AWS_CREDENTIAL_EXPIRATION="2020-01-01T00:00:00Z"),
    case("no time", "AWS_CREDENTIAL_EXPIRATION is not a time", **ENV, AWS_CREDENTIAL_EXPIRATION="soon"),
    case("an empty profile name", "AWS_PROFILE is set but empty", **TWO, AWS_PROFILE=""),
    case(
        "a missing profile", "which AWS_DEFAULT_PROFILE names", **ENV, **TWO, AWS_DEFAULT_PROFILE="c", AWS_PROFILE="a"
    ),
    case("a missing default", "profile default", **ENV, AWS_PROFILE="default"),
    case("no word profile", "profile a is in neither", config="[a]\n" + keys("a"), profile="a"),
    case("half the keys", "no value for aws_secret", credentials="[default]\naws_access_key_id=a", config=DEFAULT),
    case("an indented secret", "remove the indent", credentials=DEFAULT.replace("\naws_secret", "\n aws_secret")),
    case("a section twice", "line 4: the section [default] appears twice", credentials=DEFAULT + DEFAULT),
    case("a setting twice", "credentials, line 4", credentials=DEFAULT + "AWS_ACCESS_KEY_ID = b\n"),
    case("a value on the next line", "config, line 3", **TWO, config="[default]\nregion =\n  eu-1\n"),
    case("UTF-16", "UTF-16", **ENV, credentials="".join(letter + "\0" for letter in DEFAULT)),
    case("a role without a source", "either source_profile", **TWO, config=f"[default]\nrole_arn = {ARN}/r\n"),
    case("two sources", "not both", **TWO, config=f"[default]\n{role('r')}credential_source = Environment\n"),
    case("a missing source", "source_profile = x, which is in neither", **TWO, config="[default]\n" + role("r", "x")),
    case("a source without keys", "has no keys", **TWO, config=f"[default]\n{role('r', 'x')}[profile x]\n"),
    case(
        "a loop",
        "loop: job, x, job",
        **JOB,
        config=f"[profile job]\n{role('r', 'x')}{keys('k')}[profile x]\n{role('r', 'job')}",
    ),
    case("its own source without keys", "loop: job, job", **JOB, config="[profile job]\n" + role("r", "job")),
    case(
        "an unknown source",
        "write Environment",
        **TWO,
        config=f"[default]\nrole_arn={ARN}/r\ncredential_source=environment",
    ),
    case("an empty source", "is not set", **TWO, config=f"[default]\nrole_arn={ARN}/r\ncredential_source=Environment"),
    case("a forbidden role", "AccessDenied: Not you.", **JOB, config="[profile job]\n" + role("forbidden")),
    case("a token without a role", "set AWS_ROLE_ARN", **TWO, **WEB | {"AWS_ROLE_ARN": None}),
    case("a missing token", "cannot read token", **TWO, **WEB | {"token": None}),
    case(
        "a process fails", "status 3: log in", config=DEFAULT + "credential_process = sh -c 'echo log in >&2; exit 3'"
    ),
    case("a missing program", "cannot run ~/get", config=DEFAULT + "credential_process = ~/get hidden-secret"),
    case("an empty command", "is empty", config=DEFAULT + "credential_process ="),
    case("an open quote", "not closed", config=DEFAULT + "credential_process = echo 'a"),
    case("no JSON", "not valid JSON", config=DEFAULT + "credential_process = echo p-secret"),
    case("another version", '"Version": 1', config=DEFAULT + process("p", Version="1")),
    case("no secret", "no SecretAccessKey", config=DEFAULT + process("p").replace("SecretAccess", "Secret")),
    case("expired output", "expired at 2020", config=DEFAULT + process("p", Expiration="2020-01-01T00:00:00Z")),
    case("a missing EC2 file", "cannot read e", AWS_CREDENTIAL_FILE="e", boto="[Credentials]\n" + keys("b")),
    case("a line in a token", "line break", **AGENT, AWS_CONTAINER_AUTHORIZATION_TOKEN="a\n"),
    case(
        "missing services",
        "[services s] does not exist",
        **TWO,
        **NO_VARIABLE,
        config="[default]\nservices = s\nendpoint_url = {main}\n[services t]\ns3 =\n  endpoint_url = {other}\n",
    ),
    case(
        "services on one line",
        "on an indented line",
        **TWO,
        **NO_VARIABLE,
        config="[default]\nservices = s\nendpoint_url = {main}\n[services s]\ns3 = {other}\n",
    ),
]


@pytest.mark.parametrize(("words", "things"), REFUSED)
def test_it_refuses_what_boto3_refuses(machine, words, things):
    assert not machine.set_up(**things).in_boto3(lambda session: session.client("s3").list_buckets())
    theirs = machine.take()
    assert words in machine.crowfly()
    assert machine.take() == theirs
    assert [one for one in theirs if one["call"] == "S3"] == []


# boto3 would prompt, or turn to AWS, so it is not run.
NOT_BUILT = [
    case("SSO", "uses SSO", **TWO, config="[default]\nsso_account_id = 1\n"),
    case("SSO as source", "uses SSO", **JOB, config=f"[default]\nsso_role_name = a\n[profile job]\n{role('r')}"),
    case("login", "uses aws login", config=DEFAULT + "login_session = x\n"),
    case("MFA", "MFA", **JOB, config=f"[profile job]\n{role('r')}mfa_serial = x\n"),
    case("a token for AWS", "set AWS_ENDPOINT_URL_STS", **TWO, **WEB, **NO_VARIABLE, CROWFLY_ENDPOINTS="{main}"),
    case("endless output", "more than 1 MiB", config=DEFAULT + "credential_process = yes"),
]


@pytest.mark.parametrize(("words", "things"), NOT_BUILT)
def test_it_does_not_go_on_to_other_keys(machine, words, things):
    assert words in machine.set_up(**things).crowfly()
    assert machine.take() == []


def test_a_container_agent_must_be_plainly_local(machine):
    disguised = machine.servers["main"].url.replace("127.0.0.1", "127.1")
    machine.set_up(AWS_CONTAINER_CREDENTIALS_FULL_URI=disguised + "/agent")
    assert not machine.in_boto3(lambda session: session.get_credentials())
    assert "names 127.1: use https" in machine.crowfly()
    assert machine.take() == []


def calls(machine):
    return [(one["server"], one["call"], one["key"]) for one in machine.take()]


def test_without_an_endpoint_for_sts_the_role_is_assumed_at_the_one_for_s3(machine):
    config = "[profile job]\n" + role("r")
    expected = [("other", "AssumeRole", "default"), ("other", "S3", "r")]
    assert machine.set_up(**JOB, **NO_VARIABLE, config=config, CROWFLY_ENDPOINTS="{other}").crowfly() == ""
    assert calls(machine) == expected
    option = ["ls", "--endpoint-url", machine.servers["other"].url]
    assert machine.set_up(**JOB, **NO_VARIABLE, AWS_ENDPOINT_URL_S3="{main}").crowfly(*option) == ""
    assert calls(machine) == expected
    assert machine.set_up(**JOB, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="True").crowfly(*option) == ""
    assert calls(machine) == expected
    assert "no endpoint is configured" in machine.crowfly()


def test_an_endpoint_option_makes_missing_services_harmless(machine):
    machine.set_up(**TWO, **NO_VARIABLE, config="[default]\nservices = s\n")
    assert machine.crowfly("ls", "--endpoint-url", machine.servers["main"].url) == ""


def test_keys_that_the_server_calls_expired_are_fetched_again_once(machine):
    machine.set_up(**JOB, config="[profile job]\n" + role("r"))
    machine.servers["main"].faults = ["ExpiredToken"]
    assert machine.crowfly() == ""
    assert [call for _, call, _ in calls(machine)] == ["AssumeRole", "S3"] * 2
    machine.servers["main"].faults = ["ExpiredToken"] * 3
    assert "ExpiredToken" in machine.crowfly()
    assert [call for _, call, _ in calls(machine)] == ["AssumeRole", "S3"] * 2


@pytest.mark.parametrize(
    ("access", "secret", "words"),
    [
        ('"a"', "a-secret", 'access key from the profile default in {} has a quote (") at its start'),
        ("a", "'a-secret'", "secret key from the profile default in {} has a quote (') at its start"),
        ("a # mine, for now", "a-secret", "access key from the profile default in {} has # and a comment"),
        ("a", "a-secret ; mine", "secret key from the profile default in {} has ; and a comment"),
        ("a\u00a0# mine", "a-secret", "{} has a no-break space (U+00A0)"),
        ("a", "a-secret\u200b", "{} has a zero-width space (U+200B)"),
        ("\u201ca\u201d", "a-secret", "{} has a curly quote (U+201C)"),
        ("a", "a-secret\n  region = eu-1", "{} has a line break"),
        ("a", "a-secret\naws_session_token = t\n  region = eu-1", "session token from the profile default in {} has a"),
    ],
)
def test_a_stray_character_is_named_with_its_file(machine, access, secret, words):
    text = f"[default]\naws_access_key_id = {access}\naws_secret_access_key = {secret}\n"
    words = words.format(machine.folder / ".aws/credentials")
    machine.set_up(credentials=text, config="[profile job]\n" + role("r"))
    assert words in machine.crowfly()
    assert words in machine.crowfly("cp", "s3://b/k", "k", "--path", "gateway")
    assert words in machine.set_up(profile="job").crowfly()


def test_a_stray_character_is_named_with_its_variable(machine):
    for name, stray, words in [
        ("AWS_ACCESS_KEY_ID", "\r", "a carriage return"),
        ("AWS_ACCESS_KEY_ID", "\u00a0", "a no-break space"),
        ("AWS_SECRET_ACCESS_KEY", "\r", "a carriage return"),
        ("AWS_SECRET_ACCESS_KEY", " ", "a space at its end"),
    ]:
        assert f"{name} has {words}" in machine.set_up(**ENV | {name: ENV[name] + stray}).crowfly()
    assert "AWS_" not in machine.set_up(**ENV | {"AWS_SECRET_ACCESS_KEY": "a wrong phrase"}).crowfly()


def random_file(rng, headings):
    """Mostly sound. Each value is unique, so that the keys tell which lines were used."""

    def odd(usual, *others):
        return rng.choice(others) if rng.random() < 0.06 else usual

    def blank():
        return odd("", " ", "  ", "\t", "\u00a0", "\u3000", "\x0c")

    lines = []
    for heading in rng.sample(headings, rng.randint(1, 3)):
        indent = odd("", "  ", "\t")
        lines.append(f"{blank()}[{heading}]{odd('', ' # note', ' ; [x]', 'x')}")
        names = ["aws_access_key_id", "aws_secret_access_key", *rng.sample(["aws_session_token", "note", "s3"], 2)]
        for name in rng.sample(names, len(names)):
            value = f"v{rng.randrange(10**6)}{odd('', '=', ':x', '#x', ' ;x', '%(note)s')}"
            spelling = odd(name, name.upper(), name.upper(), "# " + name, "aws_security_token")
            sign = odd(" = ", "=", ":", " : ", "\u00a0=\u00a0")
            # botocore overlooks a malformed nested setting in [DEFAULT] if no section inherits it. Crowfly does not.
            if name == "s3" and heading != "DEFAULT":
                lines += [f"{indent}s3 =", f"{indent}  {odd('a', 'aws_access_key_id')}{sign}{value}"]
            else:
                lines.append(f"{indent}{odd('', blank(), blank(), ' ')}{spelling}{sign}{value}{blank()}")
            if rng.random() < 0.1:
                lines.append(
                    blank() + odd(rng.choice(["", "# a = b", "; [a]", "  # c"]), "word", "= x", "[]", "  more")
                )
    return "".join(line + odd("\n", "\r\n", "\r") for line in lines)


@pytest.mark.parametrize("seed", range(2))
def test_random_files_give_the_keys_that_botocore_finds(machine, seed):
    rng, server = random.Random(seed), machine.servers["main"]
    in_credentials = ["default", "a", "a", "a b", "DEFAULT", "profile a", " a", "A"]
    in_config = ["default", "profile default", "profile a", "profile  a", 'profile "a b"', "profile a\\ b", "DEFAULT"]
    in_config += ["profile a b", "profiles a", "profile 'a", "a", " profile a"]
    accepted = 0
    for _ in range(120):
        files = {"credentials": random_file(rng, in_credentials), "config": random_file(rng, in_config)}
        machine.set_up(**files, AWS_PROFILE=rng.choice([None, "a", "a", "a b"]))
        with mock.patch.dict(os.environ, machine.environment, clear=True):
            try:
                found = botocore.session.Session().get_credentials()
            except BotoCoreError:
                found = None
        # No request can carry a line break.
        if found and "\n" not in found.access_key + (found.token or ""):
            server.secrets = {found.access_key: found.secret_key}
            assert machine.crowfly() == "", files
            assert [(one["key"], one["token"]) for one in machine.take()] == [(found.access_key, found.token)], files
            accepted += 1
        else:
            assert machine.crowfly() != "", files
            assert machine.take() == [], files
    assert 30 < accepted < 100


def test_random_commands_are_split_as_botocore_splits_them(machine):
    rng, words = random.Random(1), machine.folder / "words"
    recorder = shlex.join(["sh", "-c", 'printf "%s|" "$@" > words; cat answer', "sh", "first"])
    for _ in range(60):
        rest = "".join(rng.choices(["a", " ", "\t", "'", '"', "\\", "$b", "#", "''", '""'], k=8)) + "z"
        errors = machine.set_up(
            answer=printed("p"), config=f"[default]\ncredential_process = {recorder} {rest}"
        ).crowfly()
        try:
            expected = ["first", *compat_shell_split(rest), ""]
        except ValueError:
            assert "not closed" in errors, rest
        else:
            assert (errors, words.read_text().split("|")) == ("", expected), rest


def test_a_gateway_gives_a_role_its_keys(machine, either_gateway):
    gateway, bucket, data = either_gateway, Bucket(either_gateway), random_bytes(2 * MIB)
    root = f"[default]\naws_access_key_id = {gateway.access_key}\naws_secret_access_key = {gateway.secret_key}\n"
    machine.set_up(**NO_VARIABLE, credentials=root, config="[profile job]\n" + role("job"))
    options = ["--endpoint-url", gateway.url, *(["--ca-bundle", gateway.certificate] if gateway.certificate else [])]
    assert machine.crowfly("admin", "status", *options) == ""

    machine.profile = "job"
    assert "AccessDenied" in machine.crowfly("admin", "status", *options)
    (machine.folder / "data").write_bytes(data)
    assert machine.crowfly("cp", "-q", "data", f"s3://{bucket.name}/k", "--path", "direct", *options) == ""
    with machine.start("presign", f"s3://{bucket.name}/k", *options) as child:
        url = child.communicate(timeout=PATIENCE_S)[0].strip()
    assert "X-Amz-Security-Token" in url
    assert browser.visit(gateway, "GET", url).body == data


def test_another_servers_role_is_assumed_at_that_server(machine):
    machine.set_up(**ENV, **TWO, config="[profile old]\n" + role("r", "a"), AWS_ENDPOINT_URL_STS="{main}")
    other = ["--source-endpoint-url", machine.servers["other"].url, "--source-profile", "old"]
    machine.servers["other"].faults = ["NoSuchBucket"]
    assert "NoSuchBucket" in machine.crowfly("sync", "s3://b", "copy", *other)
    assert calls(machine) == [("other", "AssumeRole", "a"), ("other", "S3", "r")]


def test_a_process_leaves_standard_input_to_the_upload(machine, bucket):
    gateway = bucket.gateway
    answer = printed(gateway.access_key, SecretAccessKey=gateway.secret_key, Expiration=in_seconds(3600))
    script = "cat > /dev/null; echo >> runs; cat answer"
    machine.set_up(
        AWS_ENDPOINT_URL=gateway.url, answer=answer, config=f"[default]\ncredential_process = sh -c '{script}'"
    )
    assert machine.crowfly("cp", "-q", "-", f"s3://{bucket.name}/k", feed="all of it") == ""
    assert gateway.s3.get_object(Bucket=bucket.name, Key="k")["Body"].read() == b"all of it"
    assert (machine.folder / "runs").read_text() == "\n"


def test_an_interrupt_ends_a_process_that_hangs(machine):
    script = (
        "import os, signal; open('pid.new', 'w').write(str(os.getpid())); os.rename('pid.new', 'pid'); signal.pause()"
    )
    machine.set_up(config=f"[default]\ncredential_process = {shlex.join([sys.executable, '-c', script])}")
    with machine.start("cp", "s3://b/k", "k") as child:
        wait_until((machine.folder / "pid").exists, "the process to start")
        child.send_signal(signal.SIGTERM)
        child.communicate(timeout=PATIENCE_S)
    assert child.returncode != 0
    assert not os.path.exists(f"/proc/{(machine.folder / 'pid').read_text()}")
