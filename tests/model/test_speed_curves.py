import pandas as pd
import pytest

from tests.support.outside import DATA, require
from wattkeep.model.jobs import Sharing
from wattkeep.model.speed_curves import SPEED_CURVES, parse_speed_curve


@pytest.mark.parametrize(
    ("name", "prefix"), [("pretraining", "pt_"), ("finetuning", "ft_"), ("inference", "infer_")]
)
def test_each_curve_is_the_mean_of_those_that_were_measured(name, prefix):
    require((path := DATA / "emerald/dvfs_sweep.csv").exists(), "set WATTKEEP_TEST_DATA")
    sweep = pd.read_csv(path)
    runs = sweep[sweep["Workload"].str.startswith(prefix)]
    means = runs.groupby("GPU power cap")["normalized throughput"].mean()

    speeds = Sharing(speed_curve=SPEED_CURVES[name]).speed(means.index / 400)

    assert speeds == pytest.approx(means.to_numpy(), abs=0.001)


def test_a_curve_is_a_name_as_people_spell_it_or_pairs_in_any_order():
    assert parse_speed_curve("Fine-Tuning") == SPEED_CURVES["finetuning"]
    assert parse_speed_curve([[0.8, 0.9], [0.5, 0.6]]) == ((0.5, 0.6), (0.8, 0.9), (1, 1))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("inferance", 'did you mean "inference"'),
        ([[600, 0.6]], "a share of the highest limit"),
        ([0.5, 0.6], "give a name, or pairs"),
        ([[0.5, 0.9], [0.8, 0.6]], "never falls"),
        ([[1, 0.9]], "one speed for each limit"),
        ([[i / 100, i / 100] for i in range(1, 50)], "the most is 32"),
    ],
)
def test_any_other_is_refused_with_its_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        parse_speed_curve(value)
