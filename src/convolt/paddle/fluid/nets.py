"""`fluid.nets`"""

from collections.abc import Sequence
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.paddle.fluid import layers
from convolt.paddle.operations.elementwise import activated
from convolt.paddle.static_layers import batch_norm, conv2d
from convolt.paddle.tensors import Tensor

__all__ = ["img_conv_group", "simple_img_conv_pool"]


def simple_img_conv_pool(
    input: Tensor,
    num_filters: int,
    filter_size: Any,
    pool_size: Any,
    pool_stride: Any,
    pool_padding: Any = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Any = 1,
    conv_padding: Any = 0,
    conv_dilation: Any = 1,
    conv_groups: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Any:
    geometry = conv_stride, conv_padding, conv_dilation, conv_groups
    y = conv2d(input, num_filters, filter_size, *geometry, param_attr, bias_attr, use_cudnn, act)
    return layers.pool2d(y, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Tensor,
    conv_num_filter: Sequence[int],
    pool_size: Any,
    conv_padding: Any = 1,
    conv_filter_size: Any = 3,
    conv_act: str | None = None,
    param_attr: Any = None,
    conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0,
    pool_stride: Any = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Any:
    """A setting that is a list has one item for each convolution."""
    settings = (
        conv_filter_size,
        conv_padding,
        param_attr,
        conv_with_batchnorm,
        conv_batchnorm_drop_rate,
    )
    lists = (x if isinstance(x, list | tuple) else [x] * len(conv_num_filter) for x in settings)
    for filters, size, padding, attr, normalizes, rate in zip(conv_num_filter, *lists, strict=True):
        input = conv2d(input, filters, size, 1, padding, param_attr=attr, use_cudnn=use_cudnn)
        input = batch_norm(input, conv_act) if normalizes else activated(input, conv_act)
        if normalizes and rate:
            input = layers.dropout(input, rate)
    return layers.pool2d(input, pool_size, pool_type, pool_stride)


__getattr__ = refuse_other_names(__name__)
