import csv

import numpy as np

from tests.sinks.compliance.records import MW, NAME, failing, recorded
from wattkeep.schema.grid_profile import load_profile
from wattkeep_sinks.views.compliance.page import views, write_files
from wattkeep_sinks.views.compliance.verdicts import assess


def test_the_csv_has_a_row_for_each_part_and_names_stay_text(tmp_path):
    _, path = write_files(failing(tmp_path), tmp_path)

    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))

    assert [(row["kind"], row["high_hz"], row["verdict"]) for row in rows] == [
        ("ramp", "", "pass"),
        ("swing", "5.0", "fail"),
        ("swing", "10.0", "pass"),
        ("swing", "55.0", "not assessed"),
    ]
    assert rows[1]["job"] == f"'{NAME}"


def test_a_profile_name_cannot_lead_out_of_the_folder(tmp_path):
    profile = load_profile("aeso").model_copy(update={"name": "../a/b"})

    paths = write_files(assess(recorded(tmp_path, np.full(5, MW)), profile), tmp_path)

    assert [path.parent for path in paths] == [tmp_path, tmp_path]


def test_a_thinned_plot_keeps_a_peak_of_one_sample(tmp_path):
    power_w = np.full(60 * 120, 100 * MW)
    power_w[3001] = 120 * MW

    (limit,) = views(assess(recorded(tmp_path, power_w, 120), load_profile("ercot")))["limits"]

    assert max(limit["plot"]["lines"][0]["y"]) == 120 * MW
