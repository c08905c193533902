from hypothesis import given
from hypothesis import strategies as st

from wattkeep.system.schedule import until_next_reading_s


@given(st.floats(1.7e9, 1.9e9), st.integers(1, 60), st.floats(0, 0.999))
def test_readings_come_late_in_a_second_and_one_interval_apart(wall_s, interval_s, turn):
    first_s = wall_s + until_next_reading_s(wall_s, interval_s, turn)
    # As if the timer had fired a millisecond early.
    second_s = first_s - 0.001 + until_next_reading_s(first_s - 0.001, interval_s, turn)

    assert wall_s < first_s <= wall_s + interval_s + 0.011
    assert 0.349 < first_s % 1 < 0.851
    assert abs(second_s - first_s - interval_s) < 1e-5
