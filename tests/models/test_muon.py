import torch

from shortcut_audit.models.muon import orthogonalised


def test_a_step_keeps_its_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(n, 6))[0] for n in (40, 6))
    matrix = left * torch.tensor([50, 20, 10, 5, 2, 1]) @ right.T
    sizes = left.T @ orthogonalised(matrix) @ right
    torch.testing.assert_close(sizes, torch.diag(sizes.diag()), atol=1e-4, rtol=0)
    assert 0.65 < sizes.diag().min() <= sizes.diag().max() < 1.25
