import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import (
    Compression,
    ErrorFeedback,
    InputError,
    bandwidth_shares,
    decode_gradient,
    sender_weights,
)

SETTING = Compression(keep=0.1, bits=4)
GRADIENTS = arrays(np.float32, st.integers(1, 700), elements=st.floats(-1e6, 1e6, width=32))


@given(GRADIENTS, st.floats(0.001, 1), st.sampled_from([2, 4, 8, 32]))
def test_only_the_largest_values_come_back_and_the_error_never_grows(gradient, keep, bits):
    compression = Compression(keep, bits)
    data = compression.encode(gradient)
    back, kept = decode_gradient(data, len(gradient)), max(1, round(keep * len(gradient)))
    cut = sorted(np.abs(gradient))[-kept]
    assert len(data) == compression.size_bytes(len(gradient))
    assert np.count_nonzero(back) <= kept
    assert not back[np.abs(gradient) < cut].any()
    error, whole = (np.linalg.norm(each.astype(float)) for each in (gradient - back, gradient))
    assert error <= whole * (1 + 1e-6) + 1e-40
    if bits == 32:
        assert (back == gradient)[np.abs(gradient) > cut].all()


def test_more_bits_miss_by_less_and_feedback_loses_nothing_in_the_end():
    gradient = np.random.default_rng(0).standard_normal(5000)
    errors = [
        np.std(decode_gradient(Compression(1, b).encode(gradient), 5000) - gradient)
        for b in (2, 4, 8)
    ]
    assert errors[0] > 3 * errors[1] > 30 * errors[2]
    sender = ErrorFeedback(Compression(0.05, 2))
    sent = sum(decode_gradient(sender.encode(gradient), 5000).astype(float) for _ in range(400))
    assert np.abs(sent / 400 - gradient).max() < 0.1


def federated_accuracy(compression):
    """Eight senders with skewed shares of ten overlapping classes train one small network."""
    rng = np.random.default_rng(0)
    centres, label = rng.standard_normal((30, 20)), rng.integers(0, 30, 12_000)
    x, y = centres[label] + 1.3 * rng.standard_normal((12_000, 20)), label % 10
    shards = np.array_split(np.argsort(y[:8000] + rng.normal(0, 2, 8000)), 8)
    weights = 0.1 * rng.standard_normal(20 * 64 + 64 * 10)
    first, second = weights[:1280].reshape(20, 64), weights[1280:].reshape(64, 10)
    senders = [ErrorFeedback(compression) for _ in shards]
    for _ in range(300):
        mean = np.zeros(len(weights))
        for shard, sender in zip(shards, senders, strict=True):
            rows = rng.choice(shard, 64)
            hidden = np.maximum(x[rows] @ first, 0)
            odds = np.exp(hidden @ second)
            miss = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[y[rows]]) / 64
            parts = x[rows].T @ (miss @ second.T * (hidden > 0)), hidden.T @ miss
            data = sender.encode(np.concatenate([part.ravel() for part in parts]))
            mean += decode_gradient(data, len(weights)) / 8
        weights -= 0.2 * mean
    return np.mean((np.maximum(x[8000:] @ first, 0) @ second).argmax(axis=1) == y[8000:])


def test_one_setting_sends_50_mb_in_under_5_and_trains_within_a_point():
    gradient = np.random.default_rng(0).standard_normal(12_500_000, np.float32)
    data = SETTING.encode(gradient)
    assert (gradient.nbytes, len(data) <= 5_000_000) == (50_000_000, True)
    assert np.count_nonzero(decode_gradient(data, len(gradient))) == 1_250_000
    plain, compressed = map(federated_accuracy, (Compression(1, 32), SETTING))
    assert 0.6 < plain < 0.95
    assert compressed >= plain - 0.01


DATA = SETTING.encode(np.arange(300))


@given(st.integers(0, len(DATA) - 1), st.integers(1, 255))
def test_any_damaged_byte_or_cut_is_refused_and_a_mended_checksum_crashes_nothing(place, flip):
    damaged = bytearray(DATA)
    damaged[place] ^= flip
    for data in (bytes(damaged), DATA[:place]):
        with pytest.raises(InputError, match=r"not a gradient|damaged or cut short"):
            decode_gradient(data, 300)
    mended = bytes(damaged[:-4]) + zlib.crc32(damaged[:-4]).to_bytes(4, "little")
    try:
        assert np.isfinite(decode_gradient(mended, 300)).all()
    except InputError as error:
        assert "gradient" in str(error)


def test_what_is_no_gradient_is_refused():
    for gradient in ([], [1, np.nan], [1e300]):
        with pytest.raises(InputError, match="NaN or infinite"):
            SETTING.encode(gradient)
    with pytest.raises(InputError, match="300 values, not 301"):
        decode_gradient(DATA, 301)


def test_poor_and_stale_senders_are_left_out_and_get_only_spare_bandwidth():
    weights = sender_weights([30, 30, 30, 5, np.nan], [0, 10, 11, 0, 0])
    assert weights == pytest.approx([2 / 3, 1 / 3, 0, 0, 0])
    assert bandwidth_shares([10, 100, 50, 50, 1], weights, 70).tolist() == [10, 60, 0, 0, 0]
    assert bandwidth_shares([10, 100, 50, 50, 1], weights, 131).tolist() == [10, 100, 10, 10, 1]


def test_a_plan_takes_the_mildest_setting_and_leaves_out_a_rack_with_a_dead_port(tmp_path):
    wattkeep_json("simulate", "demo", "--duration", "50s", "--out", "r", cwd=tmp_path)
    plan = wattkeep_json(
        "plan", "gradients", "r", "--model-size", "28GB", "--round", "150ms", cwd=tmp_path
    )
    # 28 GB there and back at 800 Gb/s, and at seven eighths of that.
    whole = plan["settings"][0]
    assert (whole["round_s"], whole["round_s_with_all"]) == pytest.approx((0.56, 0.64))
    assert (whole["senders"], plan["all_senders"]) == (3456 - 36, 3456)
    assert whole["energy_j"] == pytest.approx(3420 * (1250 * 0.56 + 448e9 * 5e-12))
    assert (plan["keep"], plan["bits"], plan["meets_target"]) == (1, 8, True)

    slow = wattkeep("plan", "gradients", "--size", "1TB", "--link", "1Gbps", cwd=tmp_path)
    assert "Nothing meets 100 ms" in slow.stdout
    assert wattkeep("plan", "gradients", "--size", "50Mb", cwd=tmp_path).returncode == 2
