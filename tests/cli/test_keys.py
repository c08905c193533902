import json

import pytest

from tests.support.keys import Pair, manual_example
from tests.support.outside import wattkeep
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.services.keyring import trusted_keys, worker_signer
from wattkeep_cli.commands.keys import keys_new

PAIR = Pair()
SECRET = PAIR.private.decode().splitlines()[1]


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "d.yaml").write_text(text)
        return load_deployment(tmp_path / "d.yaml")

    return load


def test_a_new_pair_is_private_unprinted_and_works_in_the_manuals_file(load, tmp_path):
    done = wattkeep("keys", "new", "--out", "worker", "--json", cwd=tmp_path, umask=0)
    private = tmp_path / "worker.key"
    assert private.stat().st_mode & 0o777 == 0o600
    assert private.read_text().splitlines()[1] not in done.stdout + done.stderr
    deployment = load(manual_example("yaml"))
    headers = worker_signer(deployment).sign(b"x")
    assert trusted_keys(deployment).verify(b"x", headers) == json.loads(done.stdout)["key_id"]


@pytest.mark.parametrize("there", ["a.key", "a.pub"])
def test_neither_file_is_overwritten_and_no_half_pair_is_left(tmp_path, there):
    (tmp_path / there).write_text("precious")
    with pytest.raises(InputError, match=f"{there}: file exists"):
        keys_new(str(tmp_path / "a"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {there: "precious"}


@pytest.mark.parametrize(
    ("out", "cause"), [("", "not a name"), ("no/a", "no such folder; make it")]
)
def test_a_bad_place_for_keys_is_refused(tmp_path, out, cause):
    with pytest.raises(InputError, match=cause):
        keys_new(f"{tmp_path}/{out}")


def test_the_key_may_come_from_the_environment_and_only_workers_need_it(
    load, tmp_path, monkeypatch
):
    PAIR.saved(tmp_path)
    deployment = load("signing: {key_env: WATTKEEP_KEY, trusted: [worker.pub]}")
    assert PAIR.signer.key_id in trusted_keys(deployment)
    monkeypatch.setenv("WATTKEEP_KEY", PAIR.private.decode())
    assert worker_signer(deployment).key_id == PAIR.signer.key_id


def test_a_worker_whose_own_key_is_not_trusted_says_so(load, tmp_path, caplog):
    PAIR.saved(tmp_path)
    (tmp_path / "worker.pub").write_bytes(Pair().public)
    worker_signer(load(manual_example("yaml")))
    assert f"key {PAIR.signer.key_id} is not in signing.trusted" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("key_file: worker.pub", ":2: .*worker.pub: expected one Ed25519 private key"),
        ("key_file: gone.key", ":2: .*gone.key: no such file"),
        ("key_env: WATTKEEP_UNSET", ":2: .*WATTKEEP_UNSET: expected one"),
        ("trusted: [worker.key]", ":2: .*worker.key: expected one Ed25519 public key"),
        ("trusted: [both.pub]", ":2: .*both.pub: expected one"),
        ("trusted: []", ":2: signing.trusted"),
        ("trusted:", ":2: signing.trusted"),
        ("{key_env: A, key_file: b}", "not both"),
        (f"key_env: {SECRET}", "does not belong here"),
        (f"key_file: {json.dumps(PAIR.private.decode())}", "does not belong here"),
    ],
    ids=range(10),
)
def test_a_mistake_is_reported_at_its_line_without_the_key(load, tmp_path, line, message):
    PAIR.saved(tmp_path)
    (tmp_path / "both.pub").write_bytes(PAIR.public + Pair().public)
    with pytest.raises(InputError, match=message) as caught:
        deployment = load(f"signing:\n  {line}")
        worker_signer(deployment)
        trusted_keys(deployment)
    assert SECRET[22:40] not in str(caught.value)
