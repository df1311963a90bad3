"""`convolt.torch`, beside PyTorch's own convolutions."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize

import architectures
import convolt.torch
from convolt.torch import accelerate, operators, running
from reference import assert_close
from strategies import convolutions

LAST = torch.channels_last
pytestmark = [
    pytest.mark.filterwarnings("ignore:Using padding='same' with even"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def arranged(data, array):
    tensor = torch.tensor(array)
    forms = [tensor, torch.cat([tensor, tensor], -1)[..., : tensor.shape[-1]]]
    forms.append(torch.stack([tensor, tensor], -1)[..., 1])
    if tensor.dim() == 4:
        last = tensor.contiguous(memory_format=LAST)
        forms += [last, last, torch.cat([last, last], 1)[:, tensor.shape[1] :]]
    return forms[data.draw(st.integers(0, len(forms) - 1))].detach().requires_grad_()


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@given(data=st.data(), case=convolutions("auto"), keeps=st.booleans())
def test_results_and_gradients_for_any_geometry_and_strides(name, data, case, keeps):
    x, weight, bias, options = case
    settings = {key: options[key] for key in ("stride", "dilation", "groups")}
    settings["padding"] = [max(pair) for pair in options["padding"]]
    if name == "conv_transpose2d":
        x = torch.conv2d(torch.tensor(x).double(), torch.tensor(weight).double(), **settings)
        x, bias = np.sin(x.numpy()).astype(weight.dtype), np.resize(bias, len(case[0][0]))
        limits = np.maximum(settings["stride"], settings["dilation"]).tolist()
        settings["output_padding"] = [data.draw(st.integers(0, limit - 1)) for limit in limits]
        settings["padding"] = [
            min(pad, taps // 2 - 1 + taps % 2)
            for pad, taps in zip(settings["padding"], weight.shape[2:], strict=True)
        ]
    ours = [arranged(data, array) for array in (x, weight, bias)]
    theirs = [torch.tensor(np.float64(array), requires_grad=True) for array in (x, weight, bias)]
    got = getattr(convolt.torch, name)(*ours, **settings, keeps_weights=keeps)
    want = getattr(functional, name)(*theirs, **settings)
    assert "convolt" in got.grad_fn.name()
    grad = arranged(data, (torch.rand_like(got) + 0.5).numpy()).detach()
    got.backward(grad)
    want.backward(grad.double())
    for mine, other in [
        (got, want),
        *((a.grad, b.grad) for a, b in zip(ours, theirs, strict=True)),
    ]:
        assert_close(mine.detach().numpy(), other.detach().numpy(), weight.dtype)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 4, 9, 8), {"padding": "same", "dilation": (3, 1)}),
        ((2, 4, 9, 8), {"padding": "valid", "stride": [2]}),
        ((4, 9, 8), {"padding": 1}),
        ((0, 4, 9, 8), {}),
    ],
)
def test_every_spelling(shape, options):
    x, weight = torch.randn(shape, requires_grad=True), torch.randn(6, 4, 4, 2, requires_grad=True)
    got, want = (f(input=x, weight=weight, **options) for f in (convolt.torch.conv2d, torch.conv2d))
    torch.testing.assert_close(got, want)
    found = [torch.autograd.grad(y.relu_().sum(), (x, weight)) for y in (got, want)]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("keeps", [False, True])
def test_an_expanded_weight(keeps):
    x, weight = torch.randn(2, 8, 9, 9), torch.randn(1, 1, 3, 3).expand(8, 1, 3, 3)
    got = convolt.torch.conv2d(x, weight, groups=8, keeps_weights=keeps)
    torch.testing.assert_close(got, torch.conv2d(x, weight, groups=8))


def test_the_result_has_pytorchs_memory_format():
    for first, second in np.ndindex(2, 2):
        x, weight = (
            torch.randn(shape).to(memory_format=[torch.contiguous_format, LAST][last])
            for shape, last in (((2, 4, 6, 6), first), ((5, 4, 3, 3), second))
        )
        assert convolt.torch.conv2d(x, weight).stride() == torch.conv2d(x, weight).stride()


@pytest.mark.parametrize(
    "changes",
    [
        {"input": torch.ones(1, 5, 6, 6)},
        {"input": torch.ones(1, 4, 2, 6)},
        {"input": torch.ones(6, 6)},
        {"input": torch.ones(1, 4, 6, 6).double()},
        {"bias": torch.ones(3)},
        {"stride": 0},
        {"stride": 2, "padding": "same"},
        {"padding": "full"},
        {"padding": -1},
        {"groups": 3},
    ],
)
def test_what_pytorch_refuses_is_refused_with_its_error(changes):
    arguments = {"input": torch.ones(1, 4, 6, 6), "weight": torch.ones(2, 4, 3, 3)} | changes
    for function in (functional.conv2d, convolt.torch.conv2d):
        with pytest.raises(RuntimeError):
            function(**arguments)


def test_what_convolt_lacks_is_left_to_pytorch():
    x, weight = torch.randn(2, 4, 6, 6), torch.randn(2, 4, 3, 3)
    for convert in (torch.Tensor.bfloat16, torch.Tensor.cfloat, lambda tensor: tensor.to("meta")):
        tensors = convert(x), convert(weight)
        torch.testing.assert_close(convolt.torch.conv2d(*tensors), torch.conv2d(*tensors))
    with torch.autocast("cpu"):
        assert convolt.torch.conv2d(x, weight).dtype == torch.bfloat16
    found = [
        torch.func.vmap(torch.func.grad(lambda w, x, f=f: f(x, w).sum()), (None, 0))(weight, x)
        for f in (convolt.torch.conv2d, torch.conv2d)
    ]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, LAST])
def test_opcheck_and_gradcheck(memory_format):
    def tensor(*shape):
        values = torch.randn(shape, dtype=torch.float64)
        return (values.to(memory_format=memory_format) if shape[1:] else values).requires_grad_()

    x, weight, y = tensor(2, 4, 7, 6), tensor(6, 2, 3, 2), tensor(2, 6, 3, 3)
    geometry = [2, 3], [1, 0, 2, 1], [1, 2], 2, False
    for operator, tensors, rest in [
        (operators.convolve, (x, weight, tensor(6)), (*geometry, True)),
        (operators.transpose, (y, weight, tensor(4)), (*geometry, False)),
        (operators.weight_gradient, (x, y), (weight.detach(), *geometry)),
    ]:
        torch.library.opcheck(operator, (*tensors, *rest))
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            assert check(
                lambda *inputs, f=operator, rest=rest: f(*inputs, *rest), tensors, fast_mode=True
            )


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def model():
    return nn.Sequential(
        *(nn.Conv2d(4, 4, 3, padding=1, padding_mode=mode) for mode in ("reflect", "circular")),
        nn.Conv2d(4, 8, 2, padding="same", padding_mode="replicate", bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        Doubled(8, 8, 3, stride=2, groups=2),
        nn.ReLU(inplace=True),
        nn.ConvTranspose2d(8, 3, 3, 2, 1, 1),
    )


def convolutions_run(network, x):
    """By convolt, and by PyTorch."""
    with torch.profiler.profile(acc_events=True) as profile:
        network(x)
    names = [event.name for event in profile.events()]
    return sum(name.startswith("convolt::") for name in names), names.count("aten::convolution")


def test_accelerate_keeps_parameters_state_and_results():
    stock, x = model(), torch.randn(2, 4, 9, 9)
    fast = copy.deepcopy(stock)
    parameters = list(map(id, fast.parameters()))
    assert accelerate(accelerate(fast)) is fast
    assert (list(map(id, fast.parameters())), repr(fast)) == (parameters, repr(stock))
    assert isinstance(fast[5], Doubled)
    for network in (stock, fast):
        network(x).square().mean().backward()
        torch.optim.SGD(network.parameters(), 0.1).step()
    torch.testing.assert_close(fast.state_dict(), stock.state_dict())
    assert convolutions_run(fast, x)[1] == 0 < convolutions_run(stock, x)[1]
    y = torch.randn(8, 4, 4)
    torch.testing.assert_close(fast[7](y, output_size=(7, 8)), stock[7](y, output_size=(7, 8)))


def test_lazy_and_parametrized_layers():
    normed, x = parametrizations.weight_norm(nn.Conv2d(4, 4, 3)), torch.randn(1, 4, 9, 9)
    want = normed(x)
    network = accelerate(nn.Sequential(normed, nn.LazyConv2d(2, 1)))
    network(x)
    torch.testing.assert_close(normed(x), want)
    parametrize.remove_parametrizations(normed, "weight")
    assert convolutions_run(network, x)[1] == 0


def test_an_accelerated_model_pickles_copies_and_exports(tmp_path, fresh_python):
    network, x = accelerate(model()).eval(), torch.randn(2, 4, 9, 9)
    want, file = network(x), io.BytesIO()
    torch.save(network, file)
    file.seek(0)
    for other in (copy.deepcopy(network), torch.load(file, weights_only=False)):
        assert torch.equal(other(x), want)
        assert convolutions_run(other, x)[1] == 0
    for exported in (torch.export.export(network, (x,)).module(), torch.jit.trace(network, x)):
        torch.testing.assert_close(exported(x), want)
        assert convolutions_run(exported, x)[0] == 0
    (tmp_path / "layer").write_bytes(pickle.dumps(network[0]))
    code = f"import pickle; print(pickle.load(open({str(tmp_path / 'layer')!r}, 'rb')))"
    assert fresh_python(code) == repr(network[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.mul_(2),
        lambda layer: layer.weight.data[-1, -1, -1, -1].add_(1e-3),
        lambda layer: layer.weight.detach().numpy().__imul__(-1),
        lambda layer: layer.weight.data.copy_(layer.weight.flip(0)),
        lambda layer: setattr(layer.weight, "data", layer.weight.data.transpose(2, 3)),
        lambda layer: layer.bias.data.zero_(),
        lambda layer: layer.load_state_dict(nn.Conv2d(64, 64, 3).state_dict(), assign=True),
        lambda layer: layer.double(),
        lambda layer: setattr(layer, "padding", (1, 2)),
    ],
)
@torch.no_grad()
def test_kept_weights_never_go_stale(change):
    layer, x = accelerate(nn.Conv2d(64, 64, 3)).eval(), torch.randn(1, 64, 20, 20)
    layer(x)
    change(layer)
    x = x.to(layer.weight.dtype)
    got, unused = layer(x), copy.deepcopy(layer)
    assert unused.weight not in running._kept
    assert torch.equal(got, unused(x))
    exact = (tensor.double() for tensor in (x, layer.weight, layer.bias))
    want = functional.conv2d(*exact, padding=layer.padding)
    assert_close(got.numpy(), want.numpy(), x.numpy().dtype)


def test_weights_are_kept_only_in_eval_mode_and_die_with_their_layer():
    layer, x = accelerate(nn.Conv2d(4, 4, 3)), torch.randn(1, 4, 5, 5)
    for training in (True, False, True, False):
        layer.train(training)(x)
        assert (layer.weight in running._kept) != training
    kept = running._kept[layer.weight]
    with torch.inference_mode():
        layer(x)
    assert running._kept[layer.weight] is kept
    weight = weakref.ref(layer.weight)
    del layer
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_it_compiles_without_a_break(backend):
    stock = model()
    fast = accelerate(copy.deepcopy(stock))
    compiled = torch.compile(fast, fullgraph=True, backend=backend)
    for shape in [(2, 4, 9, 9), (3, 4, 12, 10), (4, 4, 14, 11)]:
        x = torch.randn(shape)
        for network in (stock, compiled):
            network(x).square().mean().backward()
        torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (fast, stock)))
    assert convolutions_run(compiled, x)[0] > 0


def test_a_resnets_first_losses_match():
    stock, losses = architectures.resnet([1, 1]), []
    x, labels = torch.randn(4, 3, 32, 32), torch.arange(4)
    for network in (accelerate(copy.deepcopy(stock)).to(memory_format=LAST), stock):
        optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            losses.append(functional.cross_entropy(network(x), labels))
            losses[-1].backward()
            optimizer.step()
    torch.testing.assert_close(losses[:3], losses[3:], rtol=0, atol=1e-3)


def test_it_runs_on_pytorchs_threads_and_starts_none(fresh_python):
    printed = fresh_python("""
        import os, torch, convolt.torch
        x, weight = torch.randn(8, 64, 60, 60), torch.randn(64, 64, 3, 3)
        results = []
        for threads in (1, 3):
            torch.set_num_threads(threads)
            x.relu()
            before = os.listdir("/proc/self/task")
            results.append(convolt.torch.conv2d(x, weight))
            print(os.listdir("/proc/self/task") == before)
        print(torch.equal(*results))
    """)
    assert printed.split() == ["True"] * 3


def test_distributed_data_parallel(tmp_path, fresh_python):
    (tmp_path / "ranks.py").write_text(f"""if True:
    import copy, torch, convolt.torch
    from torch import distributed, nn

    def work(rank):
        distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
        torch.manual_seed(0)
        stock = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.ConvTranspose2d(8, 2, 2, 2))
        fast = convolt.torch.accelerate(copy.deepcopy(stock)).to(memory_format=torch.channels_last)
        x, shared = torch.randn(4, 3, 9, 9), nn.parallel.DistributedDataParallel(fast)
        shared(x.chunk(2)[rank]).square().mean().backward()
        stock(x).square().mean().backward()
        torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (fast, stock)))
        distributed.destroy_process_group()
    """)
    code = f"""
        import sys; sys.path.append({str(tmp_path)!r})
        import torch, ranks
        torch.multiprocessing.spawn(ranks.work, nprocs=2)
        print("equal")
    """
    assert fresh_python(
        code, GLOO_SOCKET_IFNAME="lo", PYTHONWARNINGS="error::UserWarning"
    ).endswith("equal")
