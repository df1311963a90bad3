"""PyTorch's tools give on an accelerated model what they give on the plain one."""

import io

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from convolt.torch import accelerate, restore
from tests.support.torch_models import (
    ALL_OURS,
    ALL_THEIRS,
    assert_same_gradients,
    calls,
    mixed,
    twins,
)

# TorchScript, quantization and the older ONNX exporter are all deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 4, 9, 9)


@pytest.fixture
def models(x):
    return twins(mixed().eval())


def test_fx_traces_the_same_graph(models, x):
    stock, fast = map(torch.fx.symbolic_trace, models)
    assert fast.code == stock.code
    torch.testing.assert_close(fast(x), stock(x))
    # Tracing wrote the two layers that are not PyTorch's own into the graph.
    assert calls(fast, x) == (3, 2)
    assert calls(accelerate(fast), x) == ALL_OURS


def quantizable():
    layers = nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1)
    return nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()


def quantize_eagerly(model, x):
    model = quantization.fuse_modules(model, ["1", "2", "3"])
    model.qconfig = quantization.default_qconfig
    model = quantization.prepare(model)
    model(x)
    return quantization.convert(model)


def quantize_graph(model, x):
    mapping = quantization.QConfigMapping().set_global(quantization.default_qconfig)
    model = quantize_fx.prepare_fx(model, mapping, (x,))
    model(x)
    return quantize_fx.convert_fx(model)


@pytest.mark.filterwarnings("ignore:.*quantize_per_tensor.*deprecated")
@pytest.mark.parametrize("quantize", [quantize_eagerly, quantize_graph])
def test_quantization(x, quantize):
    stock, fast = (quantize(model, x) for model in twins(quantizable()))
    kinds = [[type(layer) for layer in model.modules()][1:] for model in (stock, fast)]
    assert kinds[0] == kinds[1]
    assert torch.ao.nn.intrinsic.quantized.ConvReLU2d in kinds[1]
    torch.testing.assert_close(fast(x), stock(x))
    with pytest.warns(UserWarning, match=r"\(quantized\)"):
        accelerate(fast)


def test_fused_modules_stay_accelerated(x):
    stock, fast = twins(quantizable())
    fused = quantization.fuse_modules(fast, ["1", "2", "3"])
    torch.testing.assert_close(fused(x), stock(x))
    assert calls(fused, x) == (2, 0)


@pytest.mark.parametrize("counts_forward", [True, False])
def test_the_flop_counter(models, x, counts_forward):
    def count(model):
        earlier = model(x)
        with FlopCounterMode(display=False) as counter:
            (model(x) if counts_forward else earlier).square().mean().backward()
        return counter.get_flop_counts()

    stock, fast = map(count, models)
    assert fast == stock
    assert fast["Global"][torch.ops.aten.convolution_backward] > 0
    assert_same_gradients(*models)


def test_counters_that_hook_layers_by_type(models, x):
    def sizes(model):
        found = []
        for layer in model.modules():
            assert layer._forward_hooks == layer._forward_pre_hooks == {}
            if type(layer) in (nn.Conv2d, nn.ConvTranspose2d):
                layer.register_forward_hook(lambda layer, _, y: found.append(y.numel()))
        model(x)
        return found

    assert list(map(sizes, models)) == [[1296, 1296, 384]] * 2


def test_a_function_mode_sees_pytorchs_functions(models, x):
    class Log(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    logs = []
    for model in models:
        logs.append(seen := [])
        with Log():
            model(x)
    assert logs[0] == logs[1]
    assert torch.conv2d in seen


@pytest.mark.parametrize(
    "record", [lambda model, x: torch.jit.script(model), torch.jit.trace], ids=["script", "trace"]
)
def test_torchscript(models, x, record):
    file = io.BytesIO()
    torch.jit.save(record(models[1], x), file)
    file.seek(0)
    loaded = torch.jit.load(file)
    torch.testing.assert_close(loaded(x), models[0](x))
    assert "convolt" not in str(loaded.inlined_graph)
    assert calls(models[1], x) == ALL_OURS


@pytest.mark.parametrize("strict", [False, True])
def test_export_gives_the_same_graph(models, x, strict):
    stock, fast = (torch.export.export(model, (x,), strict=strict) for model in models)
    assert fast.graph_module.code == stock.graph_module.code
    module = fast.module()
    assert calls(module, x) == ALL_THEIRS
    assert calls(accelerate(module), x) == ALL_OURS
    torch.testing.assert_close(module(x), models[0](x))


@pytest.mark.filterwarnings("ignore:Constant folding")
@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_onnx_export_gives_the_same_graph(models, x, dynamo, tmp_path):
    import onnx

    def export(model):
        torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=dynamo)
        graph = onnx.load(tmp_path / "model.onnx").graph
        return [(node.op_type, node.input, node.attribute) for node in graph.node]

    assert export(models[1]) == export(models[0])


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_it_compiles_without_a_break(backend):
    torch.compiler.reset()
    stock, fast = twins(mixed())
    compiled = torch.compile(fast, fullgraph=True, backend=backend)
    for shape in [(2, 4, 9, 9), (3, 4, 12, 10), (4, 4, 14, 11)]:
        x = torch.randn(shape)
        for network in (stock, compiled):
            network(x).square().mean().backward()
        assert_same_gradients(stock, fast)
    assert calls(compiled, x) == ALL_OURS


def test_compiled_code_follows_accelerate_and_restore(x):
    class Fresh(nn.Module):
        """Of a class that `accelerate` has not met before."""

        def forward(self, x):
            return functional.conv2d(x, x)

    torch.compiler.reset()
    model = nn.Sequential(Fresh())
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for switch, expected in [(restore, (0, 1)), (accelerate, (1, 0))] * 2:
        switch(compiled)(x)
        assert calls(compiled, x) == expected


class Break(nn.Module):
    def forward(self, x):
        torch._dynamo.graph_break()
        return x


class Breaking(nn.Conv2d):
    def forward(self, x):
        y = super().forward(x)
        torch._dynamo.graph_break()
        return functional.conv2d(y, self.weight)


def test_a_graph_break_inside_a_layer(x):
    torch.compiler.reset()
    stock, fast = twins(nn.Sequential(Breaking(4, 4, 3), nn.ReLU()).requires_grad_(False))
    compiled = torch.compile(fast, backend="eager")
    torch.testing.assert_close(compiled(x), stock(x))
    assert (calls(compiled, x), calls(stock, x)) == ((2, 0), (0, 2))


def test_a_graph_break_leaves_the_same_layers_uncompiled(x):
    def count_graphs(model):
        torch.compiler.reset()
        counter = CompileCounter()
        torch.compile(model, backend=counter)(x)
        return counter.frame_count

    # A break in the loop of a Sequential leaves PyTorch's own layers to run eagerly.
    models = twins(nn.Sequential(Break(), nn.Conv2d(4, 5, 3), nn.Conv2d(5, 6, 1)))
    assert list(map(count_graphs, models)) == [0, 0]


def test_functional_call_and_its_transforms(models, x):
    weights = {name: 2 * one.detach() for name, one in models[0].named_parameters()}

    def results(model):
        def loss(weights, image):
            return torch.func.functional_call(model, weights, image[None]).square().mean()

        per_image = torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, x)
        return loss(weights, x[0]), per_image, torch.func.jvp(model, (x,), (x,))

    torch.testing.assert_close(*map(results, models))
    assert calls(torch.func.functional_call, models[1], weights, x) == ALL_OURS


def test_vmap_over_a_backward_pass(models, x):
    def rows(model):
        y = model(x.requires_grad_())
        grads = torch.arange(3.0).view(3, 1, 1, 1, 1) * y.detach()
        return torch.func.vmap(lambda grad: torch.autograd.grad(y, x, grad))(grads)

    torch.testing.assert_close(*map(rows, models))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(models, x, reentrant):
    for model in models:
        checkpoint(model, x.requires_grad_(), use_reentrant=reentrant).square().mean().backward()
    assert_same_gradients(*models)


class Checkpointing(nn.Conv2d):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


@pytest.mark.filterwarnings("ignore:Using padding='same' with even")
def test_a_checkpoint_inside_a_layer_is_recomputed_by_pytorch(x):
    models = twins(Checkpointing(4, 4, 2, padding="same"))
    for model in models:
        model(x).square().mean().backward()
    assert_same_gradients(*models)


def test_autocast(models, x):
    with torch.autocast("cpu"):
        stock, fast = (model(x) for model in models)
    assert fast.dtype == torch.bfloat16
    assert torch.equal(fast, stock)
