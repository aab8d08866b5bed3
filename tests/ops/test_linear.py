import numpy as np
import pytest
import torch

from surrogpu.ops import linear


@pytest.mark.parametrize("size", [1, 2, 7, 32])
def test_solves_agree_with_numpy(either_path, rand, size):
    matrix, right = rand(5, size, size) - 0.5, rand(5, size, 3)
    matrix[0] = torch.eye(size).flip(0)
    np.testing.assert_allclose(
        linear.solve_small(matrix, right), np.linalg.solve(matrix, right), atol=1e-9
    )
    lower = torch.linalg.cholesky(square := matrix @ matrix.mT + torch.eye(size))
    np.testing.assert_allclose(linear.cholesky_solve(right, lower), np.linalg.solve(square, right))
    np.testing.assert_allclose(linear.cholesky_inverse(lower), np.linalg.inv(square), atol=1e-12)


def test_a_singular_system_spoils_only_itself(either_path):
    matrix = torch.stack([torch.ones(3, 3), torch.eye(3)]).double()
    singular, sound = linear.solve_small(matrix, torch.ones_like(matrix[..., :1]))
    assert not singular.isfinite().all()
    assert sound.flatten().tolist() == [1, 1, 1]
