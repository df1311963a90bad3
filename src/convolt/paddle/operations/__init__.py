"""The functions of `paddle` that compute on tensors. Most are also methods of `Tensor`."""
