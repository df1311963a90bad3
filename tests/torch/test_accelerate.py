"""Which layers `accelerate` switches, and that it changes nothing else."""

import copy
import functools
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize, prune
from torch.overrides import _get_current_function_mode_stack

import convolt.torch
from convolt.torch import accelerate, restore, running
from tests.support import torch_models
from tests.support.torch_models import (
    ALL_OURS,
    ALL_THEIRS,
    assert_same_gradients,
    calls,
    mixed,
    twins,
)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 4, 9, 9)


def test_classes_parameters_and_results_stay(x):
    stock = mixed()
    fast = copy.deepcopy(stock)
    parameters = list(map(id, fast.parameters()))
    assert accelerate(accelerate(fast)) is fast
    assert (list(map(id, fast.parameters())), repr(fast)) == (parameters, repr(stock))
    assert list(map(type, fast)) == list(map(type, stock))
    for network in (stock, fast):
        network(x).square().mean().backward()
        torch.optim.SGD(network.parameters(), 0.1).step()
    torch.testing.assert_close(fast.state_dict(), stock.state_dict())
    assert (calls(fast, x), calls(stock, x)) == (ALL_OURS, ALL_THEIRS)
    y = torch.randn(8, 4, 4)
    torch.testing.assert_close(fast[7](y, output_size=(7, 8)), stock[7](y, output_size=(7, 8)))


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_padding_modes(x, mode):
    stock, fast = twins(nn.Conv2d(4, 4, 3, padding=(1, 2), padding_mode=mode))
    torch.testing.assert_close(fast(x), stock(x))
    assert calls(fast, x) == (1, 0)


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 1, 3, 3))


class ThroughMethod(Functional):
    @torch.no_grad()
    def forward(self, x):
        return self.up(x, self.weight)

    @staticmethod
    def up(x, weight):
        return torch.conv_transpose2d(input=x, weight=weight, stride=2)


class ThroughModule(Functional):
    def forward(self, x):
        return torch.cat([torch_models.blur(part, self.weight) for part in [x]])


class ThroughAttribute(Functional):
    def __init__(self):
        super().__init__()
        self.function = functools.partial(functional.conv2d, groups=4)

    def forward(self, x):
        return self.function(x, self.weight)


class ThroughSuper(ThroughAttribute):
    def forward(self, x):
        return 2 * super().forward(x)


class ThroughChild(Functional):
    def __init__(self):
        super().__init__()
        self.child = nn.Conv2d(4, 4, 3, groups=4)

    def forward(self, x):
        return self.child._conv_forward(x, self.child.weight + self.weight, None)


class ThroughConvolt(Functional):
    def forward(self, x):
        return convolt.torch.conv2d(x, self.weight, groups=4)


@pytest.mark.parametrize("kind", [*Functional.__subclasses__(), ThroughSuper])
def test_layers_that_call_the_function_themselves(x, kind):
    stock, fast = twins(kind())
    torch.testing.assert_close(fast(x), stock(x))
    assert calls(fast, x) == (1, 0)


class Parent(Functional):
    """Convolves before and after its child."""

    def __init__(self, child):
        super().__init__()
        self.child = child

    def forward(self, x):
        y = self.child(functional.conv2d(x, self.weight, groups=4))
        return functional.conv2d(y, self.weight, groups=4)


def test_a_plain_layer_inside_an_accelerated_one_stays_plain(x):
    model = accelerate(Parent(nn.Conv2d(4, 4, 1)))
    assert calls(model, x) == (3, 0)
    restore(model.child)
    assert calls(model, x) == (2, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_one_warning_names_the_layers_that_remain():
    class Smooth(nn.Module):
        def forward(self, x):
            return torch.convolution(x, torch.ones(1, 1, 3), None, [1], [0], [1], False, [0], 1)

    scripted_blur = torch.jit.script(torch_models.blur)

    class Scripted(Functional):
        def forward(self, x):
            return scripted_blur(x, self.weight)

    layers = {
        "fine": nn.Conv2d(1, 1, 1),
        "video": nn.Conv3d(1, 1, 1, dtype=torch.complex64),
        "smooth": Smooth(),
        "script": torch.jit.script(nn.Conv2d(1, 1, 1)),
        "helper": Scripted(),
        "relu": torch.jit.script(nn.Sequential(nn.ReLU())),
        "narrow": nn.Conv2d(1, 1, 1).bfloat16(),
        "sound": nn.Sequential(*(nn.Conv1d(1, 1, 1).bfloat16() for _ in range(3))),
    }
    with pytest.warns(UserWarning, match="to PyTorch") as caught:
        accelerate(nn.ModuleDict(layers))
    assert [str(warning.message).split(": ")[1] for warning in caught] == [
        "video (torch.complex64), smooth (convolution), script (TorchScript), "
        "helper (TorchScript), narrow (torch.bfloat16) and 3 more"
    ]
    assert caught[0].filename == __file__


def test_restore_leaves_no_trace(x):
    stock, fast = twins(mixed().eval())
    fast(x)
    assert restore(restore(fast)) is fast
    assert calls(fast, x) == ALL_THEIRS
    assert torch.equal(fast(x), stock(x))
    assert b"convolt" not in pickle.dumps(fast)
    assert fast[0].weight.untyped_storage() not in running._kept
    assert calls(accelerate(fast), x) == ALL_OURS


@pytest.mark.parametrize("function", [accelerate, restore])
def test_only_a_module_is_taken(function):
    with pytest.raises(TypeError, match="model is a dict"):
        function({})


def replicated(layer):
    """As DataParallel does on each device."""
    replica = layer._replicate_for_data_parallel()
    for name, parameter in layer.named_parameters():
        setattr(replica, name, parameter.detach().clone())
    return replica


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer)), replicated]
)
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d, torch_models.Standardized])
def test_a_copy_stays_accelerated_and_uses_its_own_weights(x, kind, duplicate):
    stock, fast = twins(kind(4, 4, 3).eval())
    before, other = fast(x), duplicate(fast)
    for layer in (stock, other):
        layer.weight.data.mul_(2)
        layer.stride = (2, 2)
    torch.testing.assert_close(other(x), stock(x))
    assert calls(other, x) == (1, 0)
    assert torch.equal(fast(x), before)


def released_pickle(layer):
    """What convolt 0.1 wrote for an accelerated layer."""

    class Released:
        def __reduce__(self):
            state = vars(layer) | {"convolt_algorithm": "auto"}
            return convolt.torch.modules._blank, (type(layer),), state

    return pickle.dumps(Released())


def test_pickles_load_accelerated_in_a_new_process(tmp_path, fresh_python):
    released = released_pickle(nn.Conv2d(4, 4, 3))
    assert b"_blank" in released
    (tmp_path / "released").write_bytes(released)
    (tmp_path / "current").write_bytes(pickle.dumps(accelerate(torch_models.Blur(4))))
    printed = fresh_python(f"""
        import pathlib, pickle, torch
        for name in ("current", "released"):
            layer = pickle.loads(pathlib.Path({str(tmp_path)!r}, name).read_bytes())
            y = layer(torch.ones(1, 4, 5, 5, requires_grad=True))
            print(type(layer).__name__, "convolt" in y.grad_fn.name())
        print(type(layer) is torch.nn.Conv2d, b"convolt.torch" in pickle.dumps(layer))
    """)
    assert printed.split() == ["Blur", "True", "Conv2d", "True", "True", "True"]


def test_a_layer_is_freed_without_the_garbage_collector(x):
    layer = accelerate(nn.Conv2d(4, 4, 3)).eval()
    layer(x)
    reference = weakref.ref(layer)
    del layer
    assert reference() is None


def test_parameters_can_be_swapped(x):
    stock, fast = twins(nn.Conv2d(4, 4, 3).eval())
    with torch.no_grad():
        fast(x)
        stock.weight.neg_()
        torch.utils.swap_tensors(fast.weight, nn.Parameter(stock.weight.clone()))
        torch.testing.assert_close(fast(x), stock(x))


def test_lazy_layers(x):
    network = accelerate(nn.Sequential(nn.LazyConv2d(2, 1), nn.LazyConvTranspose2d(2, 1)))
    restore(copy.deepcopy(network))
    assert calls(network, x) == calls(network, x) == (2, 0)
    assert list(map(type, network)) == [nn.Conv2d, nn.ConvTranspose2d]


@pytest.mark.parametrize("accelerates_first", [False, True])
@pytest.mark.parametrize(
    ("apply", "remove"),
    [
        (parametrizations.weight_norm, parametrize.remove_parametrizations),
        (lambda layer: prune.l1_unstructured(layer, "weight", 0.5), prune.remove),
    ],
)
def test_parametrized_and_pruned_layers(x, apply, remove, accelerates_first):
    stock = nn.Conv2d(4, 4, 3).eval()
    fast = copy.deepcopy(stock)
    fast = apply(accelerate(fast)) if accelerates_first else accelerate(apply(fast))
    for layer in (apply(stock), fast):
        layer(x).square().mean().backward()
    assert_same_gradients(stock, fast)
    assert calls(fast, x) == (1, 0)
    remove(fast, "weight")
    torch.testing.assert_close(fast(x), stock(x))
    assert (type(fast), calls(fast, x)) == (nn.Conv2d, (1, 0))


@pytest.mark.parametrize("algorithm", ["auto", "triton"])
def test_the_meta_device(x, algorithm):
    with torch.device("meta"):
        model = accelerate(mixed(), algorithm)
    assert model(x.to("meta")).shape == (2, 3, 8, 8)


def test_a_default_device_does_not_switch_it_off(x):
    model = accelerate(mixed())
    with torch.device("cpu"):
        assert calls(model, x) == ALL_OURS


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_ends_the_scope(x, error):
    def fail(*_):
        raise error

    model = accelerate(Parent(nn.Conv2d(4, 4, 1)))
    model.child.register_forward_hook(fail)
    with pytest.raises(error):
        model(x)
    assert _get_current_function_mode_stack() == []


def test_a_call_in_one_thread_leaves_the_others_alone(x):
    meeting, layer = threading.Barrier(2, timeout=60), accelerate(nn.Conv2d(4, 4, 3))

    def wait_inside(*_):
        meeting.wait()
        meeting.wait()

    layer.register_forward_pre_hook(wait_inside)
    with ThreadPoolExecutor(1) as pool:
        inside = pool.submit(layer, x)
        meeting.wait()
        outside = functional.conv2d(x, layer.weight)
        meeting.wait()
    assert "convolt" in inside.result().grad_fn.name()
    assert "convolt" not in outside.grad_fn.name()


def test_threads_share_a_model(x):
    model, inputs = accelerate(mixed().eval()), [x * scale for scale in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, inputs))
    assert all(map(torch.equal, results, map(model, inputs)))


def test_forked_data_loader_workers(x):
    model = accelerate(mixed().eval().requires_grad_(False))
    want = model(x)
    options = {"num_workers": 1, "timeout": 60, "multiprocessing_context": "fork"}
    (got,) = torch.utils.data.DataLoader([x], None, collate_fn=model, **options)
    assert torch.equal(got, want)
