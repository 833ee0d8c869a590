import re
from dataclasses import replace

import pytest

from duebell import ConfigError
from duebell.config import Config, load_config
from tests.support.daemon import ROOT


def load(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "duebell.toml").write_bytes(text.encode(encoding))
    return load_config(path)


def test_a_queue_inherits_the_defaults_key_by_key(tmp_path):
    config = load(
        tmp_path,
        """
        defaults = { lease = "1m", backoff = { factor = 3 } }
        queues.emails = { max_attempts = 2, backoff = { max = "5m" } }
        """,
    )
    emails = config.policy("emails")
    assert (emails.lease_ms, emails.max_attempts) == (60_000, 2)
    assert (emails.backoff.factor, emails.backoff.max_ms, emails.backoff.initial_ms) == (3, 300_000, 1000)
    assert config.policy("other").max_attempts == 10


def test_paths_are_relative_to_the_file(tmp_path):
    config = load(tmp_path, 'data = "events"\nlisten = ["unix:d.sock", "[::1]:80"]')
    assert (config.data, config.listen) == (tmp_path / "events", (tmp_path / "d.sock", ("::1", 80)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    assert load(tmp_path, '# é\r\n[queues.a]\r\nlease = "2s"\r\n', encoding).policy("a").lease_ms == 2000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("queues.a.max_attemps = 3", "queues.a.max_attemps: unknown key; did you mean max_attempts?"),
        ("queues.a.lease = 30", "queues.a.lease: expected a duration"),
        ('queues.a.lease = "0s"', "queues.a.lease: must be longer than 0"),
        ("queues.a.max_attempts = 0", "queues.a.max_attempts: expected `int` >= 1"),
        ("queues.a.backoff.jitter = 2", "queues.a.backoff.jitter: expected"),
        ("queues.a.backoff.factor = nan", "queues.a.backoff.factor: expected"),
        (
            'defaults.backoff.initial = "2h"',
            "defaults.backoff.max: is 1h, and cannot be shorter than initial, 2h",
        ),
        ('queues."a b" = {}', "queues.a b: a queue's name is"),
        ('queues.a.key_window = "1h"', "queues.a.key_window: goes only with once = true"),
        ('queues.a.notify_queue = "a"', "queues.a.notify_queue: must be an ordinary queue"),
        ('queues.a.gateway.kind = "stripe"', "queues.a.gateway: goes only with once = true"),
        ('queues.a = { once = true, gateway.kind = "strip" }', 'queues.a.gateway.kind: expected "stripe"'),
        ('queues.a = { once = true, gateway.kind = "stripe" }', "queues.a.gateway.api_key_env: is needed"),
        (
            'queues.a = { once = true, gateway = { kind = "a:b", rate_limit = "5" } }',
            "rate_limit: expected a rate",
        ),
        ("defaults.once = true", "defaults.once: unknown key"),
        ('queues.a.rate_limit = "fast"', "queues.a.rate_limit: expected a rate"),
        ('queues.a.webhook.url = "http://h"', "queues.a.webhook.secret_env: is needed"),
        *(
            (
                f'queues.a.webhook = {{ url = "{url}", secret_env = "S" }}',
                "queues.a.webhook.url: expected http",
            )
            for url in ("h/due", "ftp://h", "http://u:p@h", "http://h:x", "http://h/a b", "http://a..b")
        ),
        (
            'queues.a.webhook = { url = "http://h", secret_env = "S", timeout = "30s" }',
            "webhook.timeout: must be shorter than the lease, 30s",
        ),
        (
            'queues.a.webhook = { url = "http://h", secret_env = "whsec_abc" }',
            "secret_env: expected the name",
        ),
        ('tokens.a = { secret_env = "S", scopes = ["write"] }', "tokens.a.scopes: invalid"),
        ('tokens.a = { secret_env = "S", scopes = [] }', "tokens.a.scopes: expected"),
        (
            'tokens.a = { secret_env = "S", scopes = "read", queues = ["a?"] }',
            "tokens.a.queues: expected names",
        ),
        ('tokens.a.scopes = "read"', "give exactly one of secret_env and sha256"),
        ('tokens.a = { sha256 = "abc", scopes = "read" }', "tokens.a.sha256: expected the 64 hex digits"),
        ('tls.cert_file = "c"', "tls.key_file: is needed"),
        ("queues.a = 1", "queues.a: expected a table"),
        ('listen = "7368"', "listen: expected HOST:PORT or unix:PATH"),
        ('listen = "localhost:99999"', "listen: expected HOST:PORT"),
        ('log_level = "loud"', "log_level: invalid"),
        ("storage.heap_events = -1", "storage.heap_events: expected"),
        ("\nlisten = ", "line 2|end of document"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(tmp_path, text, message):
    with pytest.raises(ConfigError, match=r"duebell\.toml: .*" + f"({message.replace('?', '.')})"):
        load(tmp_path, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*absent\.toml: No such file"):
        load_config(tmp_path / "absent.toml")


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.toml")), ids=lambda path: path.name)
def test_each_example_loads_and_sets_something(path):
    assert load_config(path) != Config()


def test_the_values_that_the_reference_example_comments_out_are_the_defaults(tmp_path):
    text = (ROOT / "config/duebell.toml").read_text()
    uncommented, count = re.subn(r"^#(\w+ = )", r"\1", text, flags=re.MULTILINE)
    assert count > 5
    assert load(tmp_path, uncommented) == replace(load(tmp_path, text), listen=(("127.0.0.1", 7368),))
