import pytest

from tests.support.outside import wattkeep_json


def write(path, **devices_w):
    rows = [f"{1_800_000_000 + t},{name},{w}" for t in range(9) for name, w in devices_w.items()]
    path.write_text("\n".join(["time,device,watts", *rows, ""]))


@pytest.mark.parametrize(
    ("whole_w", "total_w"),
    [
        ({"n1": 2000}, 2000 + 500),
        ({"n1/psu1": 900, "n1/psu2": 1000}, 1900 + 500),
        ({"n1": 2000, "n1/psu1": 900}, 2000 + 500),
        ({"n1": 0}, 1300 + 500),
    ],
)
def test_a_machine_and_its_parts_in_different_files_count_once(tmp_path, whole_w, total_w):
    write(tmp_path / "bmc.csv", **whole_w)
    write(tmp_path / "gpus.csv", **{"n1/gpu0": 600, "n1/gpu1": 700, "n2/gpu0": 500})

    summary = wattkeep_json("replay", "bmc.csv", "gpus.csv", cwd=tmp_path)

    assert summary["power"]["mean_w"] == pytest.approx(total_w)
    assert any('"n1/gpu0"' in note for note in summary["notes"]) == (total_w != 1800)
