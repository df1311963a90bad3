"""`convolt.torch`, beside PyTorch's own convolutions."""

import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import convolt.torch
from convolt.torch import accelerate, formats, operators, running
from tests.support import architectures
from tests.support.reference import assert_close
from tests.support.strategies import convolutions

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
    is_served = formats.is_predictable(*ours[:2], settings["groups"])
    assert ("convolt" in got.grad_fn.name()) == is_served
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
        ((2, 4, 9, 8), {"padding": np.int64(1), "stride": (np.int32(2), 1)}),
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


def in_any_order(rng, shape, dtype):
    """A tensor whose axes lie in a random order, and are sometimes slices of longer ones."""
    order = rng.choice([[0, 1, 2, 3], [0, 2, 3, 1], [0, 2, 3, 1], rng.sample(range(4), 4)])
    whole = torch.randn([shape[axis] * rng.choice([1] * 9 + [2]) for axis in order], dtype=dtype)
    return whole.permute(*np.argsort(order))[tuple(map(slice, shape))].detach()


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("cases", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_results_and_gradients_have_pytorchs_strides(name, dtype, cases):
    """Axes of size one are common here, because they let a tensor fit both memory formats."""
    rng, compared = random.Random(0), 0
    for _ in range(cases):
        groups, channels, filters = rng.choice([1, 1, 2]), rng.choice([1, 3]), rng.choice([1, 2])
        taps, gap = rng.choices([1, 2, 5], k=2), rng.choice([1, 1, 2])
        if name == "conv2d":
            sizes = [(size - 1) * gap + rng.choice([1, 4]) for size in taps]
            weight = in_any_order(rng, [filters * groups, channels, *taps], dtype)
        else:
            sizes = rng.choices([1, 3], k=2)
            weight = in_any_order(rng, [channels * groups, filters, *taps], dtype)
        x = in_any_order(rng, [rng.choice([1, 2]), channels * groups, *sizes], dtype)
        tensors = rng.choice([x, x, x, x[0]]).requires_grad_(), weight.requires_grad_()
        options = {"stride": rng.choice([1, 2]), "dilation": gap, "groups": groups}
        if name == "conv2d" and options["stride"] == 1:
            options["padding"] = rng.choice([0, 0, "same"])
        want = getattr(functional, name)(*tensors, **options)
        got = getattr(convolt.torch, name)(*tensors, **options)
        assert got.stride() == want.stride()
        grad = in_any_order(rng, [1, *want.shape][-4:], dtype).view(want.shape)
        try:
            theirs = torch.autograd.grad(want, tensors, grad)
        except RuntimeError:  # PyTorch's fallback kernels refuse a few of these weights
            continue
        ours = torch.autograd.grad(got, tensors, grad)
        assert [one.stride() for one in ours] == [one.stride() for one in theirs]
        compared += 1
    assert compared > 0.95 * cases


def test_the_arguments_storage_stays_resizable():
    """Sharded training frees a weight's storage between its uses."""
    x, weight = torch.randn(2, 4, 6, 6), torch.randn(5, 4, 3, 3)
    want, values = convolt.torch.conv2d(x, weight, keeps_weights=True), weight.clone()
    weight.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage freed"):
        convolt.torch.conv2d(x, weight, keeps_weights=True)
    weight.untyped_storage().resize_(values.nbytes)
    assert torch.equal(convolt.torch.conv2d(x, weight.copy_(values), keeps_weights=True), want)
    assert x.resize_(1000).shape == (1000,)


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
    with pytest.raises(RuntimeError) as theirs:
        functional.conv2d(**arguments)
    with pytest.raises(RuntimeError) as ours:
        convolt.torch.conv2d(**arguments)
    assert str(ours.value) == str(theirs.value)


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
@pytest.mark.parametrize("transposed", [False, True])
def test_opcheck_and_gradcheck(memory_format, transposed):
    def tensor(*shape):
        values = torch.randn(shape, dtype=torch.float64)
        return (values.to(memory_format=memory_format) if shape[1:] else values).requires_grad_()

    x, weight, y = tensor(2, 4, 8, 9), tensor(6, 2, 3, 2), tensor(2, 6, 4, 3)
    bias = tensor(6)
    if transposed:
        x, y, bias = y, x, tensor(4)
    extra = [1, 2] if transposed else [0, 0]
    options = [2, 3], [1, 1], [1, 2], transposed, extra, 2, False
    for operator, tensors, rest in [
        (operators.convolve, (x, weight, bias), (*options, True)),
        (operators.input_gradient, (y, x, weight), options),
        (operators.weight_gradient, (y, x, weight), options),
    ]:
        torch.library.opcheck(operator, (*tensors, *rest))
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            assert check(
                lambda *inputs, f=operator, rest=rest: f(*inputs, *rest), tensors, fast_mode=True
            )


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
    assert unused.weight.untyped_storage() not in running._kept
    assert torch.equal(got, unused(x))
    exact = (tensor.double() for tensor in (x, layer.weight, layer.bias))
    want = functional.conv2d(*exact, padding=layer.padding)
    assert_close(got.numpy(), want.numpy(), x.numpy().dtype)


def test_weights_are_kept_only_in_eval_mode_and_die_with_their_layer():
    layer, x = accelerate(nn.Conv2d(4, 4, 3)), torch.randn(1, 4, 5, 5)
    for training in (True, False, True, False):
        layer.train(training)(x)
        assert (layer.weight.untyped_storage() in running._kept) != training
    kept = running._kept[layer.weight.untyped_storage()][0]
    with torch.inference_mode():
        layer(x)
    assert running._kept[layer.weight.untyped_storage()][0] is kept
    storage, packing = map(weakref.ref, (layer.weight.untyped_storage(), *kept.packings.values()))
    del layer, kept
    gc.collect()
    assert (storage(), packing()) == (None, None)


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


@pytest.mark.extended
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
