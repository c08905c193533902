import pytest

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.loading import load_deployment

SCRAM = "mechanism: SCRAM-SHA-256, username: u"


def load(folder, keys):
    path = folder / "deployment.yaml"
    path.write_text(f"kafka:\n  {keys}\n")
    return load_deployment(path).kafka


def test_paths_start_from_the_file_and_nothing_is_read_until_it_is_needed(tmp_path):
    kafka = load(tmp_path, f"tls: {{ca_file: ca.pem}}\n  sasl: {{{SCRAM}, password_file: pw}}")

    assert kafka.tls.ca_file == str(tmp_path / "ca.pem")
    with pytest.raises(InputError, match=r"kafka\.sasl\.password_file: .*pw: no such file"):
        kafka.sasl.password()
    (tmp_path / "pw").write_text("\ufeffgeheimes Wört\r\n", encoding="utf-8")
    assert kafka.sasl.password() == "geheimes Wört"


@pytest.mark.parametrize(("word", "on"), [("true", True), ("{}", True), ("False", False)])
def test_tls_is_a_switch_that_survives_being_written_out(tmp_path, word, on):
    kafka = load(tmp_path, f"tls: {word}")

    assert (kafka.tls is not None) == on
    assert KafkaConfig.model_validate(kafka.model_dump(mode="json")) == kafka


REFUSED = {
    "empty-tls": ("tls:", "write true"),
    "inline": (f"sasl: {{{SCRAM}, password: s3cret!}}", "name it with password_env"),
    "inline-key": ("tls: {key_password: s3cret!}", "name it with key_password_env"),
    "value-for-name": (f"sasl: {{{SCRAM}, password_env: s3cret!}}", "not its value"),
    "key-for-name": ("tls: {cert_file: -----BEGIN s3cret!}", "not its content"),
    "no-password": (f"sasl: {{{SCRAM}}}", "exactly one of"),
    "two-passwords": (f"sasl: {{{SCRAM}, password_env: A, password_file: b}}", "not both"),
    "clear": ("sasl: {mechanism: plain, username: u, password_env: A}", "in the clear"),
    "kerberos": ("sasl: {mechanism: GSSAPI, username: u, password_env: A}", "SCRAM-SHA-512"),
    "key-alone": ("tls: {key_file: a.key}", "give cert_file too"),
    "misspelt": ("tls: {cafile: a.pem}", 'did you mean "kafka.tls.ca_file"'),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unsafe_or_partial_section_is_refused_without_its_secret(tmp_path, case):
    keys, words = REFUSED[case]

    with pytest.raises(InputError, match=r"deployment\.yaml:[12]: ") as caught:
        load(tmp_path, keys)

    assert words in str(caught.value)
    assert "s3cret" not in str(caught.value).lower()
