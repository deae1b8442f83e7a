"""The contour and the progress step, against oracles that share no code with them."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from epcc.planner.contour import resample
from epcc.planner.progress import align, barriers, trace_back
from epcc.planner.runtime import Graph


@given(st.integers(1, 4), st.integers(1, 7), st.integers(1, 8), st.integers(0, 10**6))
def test_alignment_equals_brute_force(horizon, points, max_advance, seed):
    gains = np.random.default_rng(seed).normal(size=(horizon, 2, points, 3))
    barred = barriers(points, max_advance)
    best = torch.cat(align(torch.tensor(gains), barred, max_advance))
    every_path = np.cumsum(list(itertools.product(range(max_advance + 1), repeat=horizon)), axis=1)
    paths = every_path[every_path[:, -1] < points]
    for candidate in range(3):
        found = trace_back(best[..., candidate], barred).T
        for robot in range(2):
            totals = gains[np.arange(horizon), robot, paths, candidate].sum(axis=1)
            assert best[-1][robot, :, candidate].max().item() == pytest.approx(totals.max())
            assert found[robot].tolist() == paths[totals.argmax()].tolist()


@pytest.mark.parametrize(("points", "max_advance", "robots"), [(2, 1, 1), (32, 6, 3), (32, 31, 16)])
def test_the_exported_alignment_is_the_same(points, max_advance, robots):
    barred = barriers(points, max_advance)

    def aligned(gains):
        return align(gains.transpose(0, 1), barred, max_advance)[-1].clamp(min=-1e9)

    gains = torch.randn(robots, 3, points, 5, generator=torch.Generator().manual_seed(0)) - 9
    graph = Graph(torch.nn.Module(), aligned, gains[:1], batched=True)
    np.testing.assert_allclose(graph(gains.numpy())[0], aligned(gains), rtol=1e-6)


@given(st.integers(2, 12), st.integers(0, 10**6))
def test_resampling_equals_interpolation_by_arc_length(count, seed):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    arc = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    fractions = np.linspace(0, 1, 9)
    found, length = resample(torch.tensor(points[None]), torch.tensor(fractions))
    assert length.item() == pytest.approx(arc[-1])
    np.testing.assert_allclose(found[0].T, [np.interp(fractions * arc[-1], arc, axis) for axis in points.T], atol=1e-6)


def test_timing_is_gone_from_a_contour():
    brisk, dawdling = torch.tensor([[[0.0], [4]]]), torch.tensor([[[0.0], [0], [0], [1], [4], [4]]])
    for points in (brisk, dawdling):
        found, _ = resample(points, torch.linspace(0, 1, 5))
        np.testing.assert_allclose(found.flatten(), [0, 1, 2, 3, 4], atol=1e-4)


def test_a_contour_of_no_length_is_its_start():
    found, _ = resample(torch.full((1, 4, 2), 3.0), torch.linspace(0, 1, 5))
    assert (found == 3).all()
