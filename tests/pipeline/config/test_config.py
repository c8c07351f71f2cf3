"""What a newcomer is told about a pipeline file, and how the environment overrides it."""

import re
from pathlib import Path

import pytest

from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.kafka.clients.connection import security
from streamgen.kafka.topics.names import topic_names
from streamgen.pipeline.config.faults import setting_names
from streamgen.pipeline.config.settings import PipelineConfig, parse_config, redacting_errors
from streamgen.pipeline.rulebook import Rulebook

SMALLEST = """\
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  input: pump-readings
  output: pump-scores
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("event: {key: pump}", "event is not a setting (did you mean events?)"),
        ("key: pump", "key is not a setting (did you mean events.key?)"),
        ("events: {timzone: UTC}", "events.timzone is not a setting (did you mean events.timezone"),
        ("keys: {zzz: 1}", "the choices there are limit, silence"),
        (SMALLEST + "  tls: {cafile: a}", "did you mean kafka.tls.ca_file?"),
        (SMALLEST + "  input: other", "line 6: input is set twice"),
        ("events: {key: a}\nevents: {time: b}", "line 2: events is set twice"),
        ("events:\n\tkey: a", "line 2: not valid YAML"),
        ("events: {key: a", "not valid YAML"),
        ("- name: a", "a pipeline file holds settings"),
        ("", "the pipeline file is empty"),
        ("# events: {key: pump}\n", "the pipeline file is empty"),
        ("events: pump", "events should be a section of settings"),
        ("events: {key: on}", "events.key should be text; a word such as on or no needs quotes"),
        (
            "events: {key: a, time: a}",
            "events: key, time, label and context must name different fields",
        ),
        ("events: {timezone: Mars}", "events.timezone: unknown time zone 'Mars'"),
        ("events: {fields: {a: word}}", "events.fields.a should be 'number', 'category' or 'text'"),
        ("model: {false_alarm_rate: 2}", "model.false_alarm_rate should be less than 1"),
        ("name: my pumps", "name may hold only letters, digits"),
        ("name: a\nkafka: {input: a, output: b}", "kafka.bootstrap_servers is required"),
        (SMALLEST.replace("name: pumps", ""), "name is required"),
        (SMALLEST.replace("127.", "kafka://127."), "kafka.bootstrap_servers should be host:port"),
        (SMALLEST + "  options: {isolation.level: x}", "isolation_level is set by streamgen"),
        ("events: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"name: caf\xe9", "not valid YAML"),
        ("events: " + "[" * 600, "not valid YAML"),
    ],
    ids=range(26),
)
def test_a_fault_is_one_line_that_says_what_to_change(text, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as raised:
        parse_config(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        SMALLEST + "  sasl: {username: a, password: hunter2}",
        SMALLEST + "  sasl: {username: a, pasword: hunter2}",
        SMALLEST + "  sasl: {username: a, password: hunter2",
        SMALLEST + "  options: {sasl.oauthbearer.client.secret: hunter2}",
        SMALLEST + "  schema_registry: {url: 'https://a:hunter2@registry'}",
        "model: {secret: hunter2}",
    ],
    ids=range(6),
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(text):
    with pytest.raises(ConfigError) as raised:
        parse_config(text)
    assert "hunter2" not in str(raised.value)


def test_a_file_as_people_type_it():
    text = (
        "\ufeffname: 2024\r\nevents:\r\n  ignore: id\r\n  fields: {password: category}\r\nkeys:\r\n"
    )
    config = parse_config((text + "model: {min_size: {flow: 1e-3}}").encode())
    assert (config.name, config.events.ignore) == ("2024", ("id",))
    assert config.model.model_extra == {"min_size": {"flow": 0.001}}
    assert parse_config("{}") == PipelineConfig()
    listed = SMALLEST.replace("127.0.0.1:9092", "['a:1', '[::1]:2']")
    assert parse_config(listed).kafka.bootstrap_servers == "a:1,[::1]:2"


def test_the_environment_overrides_the_file_and_holds_the_secrets(monkeypatch):
    monkeypatch.setenv("STREAMGEN_KAFKA__BOOTSTRAP_SERVERS", "broker:9093")
    monkeypatch.setenv("STREAMGEN_KAFKA__SASL__PASSWORD", "007700")
    monkeypatch.setenv("STREAMGEN_KAFKA__OPTIONS__LINGER_MS", "5")
    monkeypatch.setenv("STREAMGEN_KAFKA__OPTIONS__SSL_PASSWORD", "hunter2")
    monkeypatch.setenv("STREAMGEN_METRICS_PORT", "tcp://set-by-kubernetes")
    config = parse_config(SMALLEST + "  sasl: {username: a}")
    assert (config.kafka.bootstrap_servers, config.kafka.input) == ("broker:9093", "pump-readings")
    assert config.kafka.sasl.password.get_secret_value() == "007700"
    assert config.kafka.options["linger_ms"] == "5"
    assert not re.search("007700|hunter2", repr(config))
    assert config.redact("007700 and hunter2") == "*** and ***"
    assert parse_config("events: {key: pump}").kafka is None


@pytest.mark.parametrize(
    ("lines", "protocol"),
    [
        ("", "PLAINTEXT"),
        ("  tls: true", "SSL"),
        ("  sasl: {username: a}", "SASL_SSL"),
        ("  sasl: {username: a}\n  tls: false", "SASL_PLAINTEXT"),
    ],
)
def test_a_password_is_encrypted_unless_the_file_says_otherwise(monkeypatch, lines, protocol):
    if "sasl" in lines:
        monkeypatch.setenv("STREAMGEN_KAFKA__SASL__PASSWORD", "hunter2")
    assert security(parse_config(SMALLEST + lines).kafka)["security.protocol"] == protocol


def test_a_pipeline_cannot_feed_on_its_own_output():
    with pytest.raises(ConfigError, match="pump-readings has two roles"):
        topic_names(parse_config(SMALLEST.replace("pump-scores", "pump-readings")))


@pytest.mark.parametrize(("text", "key"), [("a", "a"), ('["a"]', "a"), ('["a", "b"]', ("a", "b"))])
def test_a_key_from_the_environment_is_one_field_or_several(monkeypatch, text, key):
    monkeypatch.setenv("STREAMGEN_EVENTS__KEY", text)
    assert parse_config("name: pumps").events.key == key


def test_the_reference_lists_every_setting_and_no_other():
    page = "".join(map(Path.read_text, (Path(__file__).parents[3] / "docs").glob("*.md")))
    tables = "".join(re.findall(r"^\| Setting \|.*\n(?:\|.*\n)+", page, re.MULTILINE))
    listed = set(re.findall(r"^\| `([a-z_.]+)` \|", tables, re.MULTILINE))
    names = set(setting_names(PipelineConfig))
    sections = {name.rpartition(".")[0] for name in names} - {"kafka.tls"}
    assert listed == (names - sections) | {"model.direction", "model.min_size"}


@pytest.mark.parametrize(
    ("more", "is_installed", "client"),
    [
        ("", True, "confluent"),
        ("", False, "kafka-python"),
        ("  client: kafka-python", True, "kafka-python"),
        ("  options: {max_poll_records: 9}", True, "kafka-python"),
    ],
)
def test_the_faster_client_is_the_default(monkeypatch, more, is_installed, client):
    if not is_installed:
        monkeypatch.setattr("streamgen.pipeline.config.kafka.find_spec", lambda _: None)
    assert parse_config(SMALLEST + more).kafka.client == client


def test_a_field_that_is_named_by_a_number_gets_its_rule():
    config = parse_config("model: {direction: {1: up}, min_size: {1: 5}}")
    rule = Rulebook(config).of("pump")("1")
    assert (rule.direction, rule.min_size.amount) == ("up", 5.0)


def test_a_model_s_own_secret_is_blanked_whatever_its_other_arguments_are(monkeypatch):
    monkeypatch.setenv("STREAMGEN_MODEL__DB_PASSWORD", "hunter2")
    config = parse_config("model: {type: 'mine:make', weights: {404: 2}}")
    assert config.redact("None took hunter2") == "None took ***"
    with pytest.raises(StreamgenError, match=r"^refused \*\*\*$"), redacting_errors(config):
        raise ConfigError("refused hunter2")


@pytest.mark.parametrize("zero", ["0", "0.0", "0s", "0h"])
def test_a_wait_and_a_grace_may_be_zero(zero):
    window, rules = f"window: {{every: 1m, grace: {zero}}}", f"rules: [{{for: {zero}}}]"
    config = parse_config(f"events: {{time: t}}\n{window}\n{rules}")
    assert config.window.grace == config.rules[0].lasts == 0.0
