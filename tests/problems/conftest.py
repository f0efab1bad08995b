import pytest


@pytest.fixture(scope="session")
def make_network():
    """Builds a small random network in the published layout; returns its state dict and its function."""
    import torch
    from torch import nn

    def make(seed, last_is_plain=True):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            net = nn.Module()
            net.linears = nn.ModuleList([nn.Linear(8, 20), nn.Linear(20, 30), nn.Linear(30, 150)])
            net.bn_linears = nn.ModuleList(nn.BatchNorm1d(width) for width in (20, 30, 150))
            net.convs = nn.ModuleList(
                [
                    nn.ConvTranspose1d(1, 4, 8, stride=2, padding=3),
                    nn.ConvTranspose1d(4, 4, 5, padding=2),
                    nn.ConvTranspose1d(4, 4, 5, padding=2),
                    nn.Conv1d(4, 1, 1),
                ]
            )
            net.requires_grad_(False).eval()
            for norm in net.bn_linears:
                norm.weight.uniform_(0.5, 1.5), norm.bias.normal_()
                norm.running_mean.normal_(std=0.1), norm.running_var.uniform_(0.01, 0.3)

        def run(x):
            values = torch.tensor(x, dtype=torch.float32)
            for linear, norm in zip(net.linears, net.bn_linears, strict=True):
                values = linear(values)
                if not (last_is_plain and linear is net.linears[-1]):
                    values = norm(values).relu()
            return nn.Sequential(*net.convs)(values[:, None])[:, 0].numpy()

        return net.state_dict(), run

    return make
