"""A stand-in for CUDA. It computes on the CPU, and refuses what CUDA refuses.

That is: tensors of two devices in one call, `.numpy()` and other conversions to numpy, a CPU generator, and products of
integer matrices. It is stricter in one way: even a CPU tensor without dimensions may not be mixed in.
"""

import torch
from torch import Tensor
from torch.utils._device import DeviceContext, _device_constructors
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda")


class GpuTensor(Tensor):
    operations = 0

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        GpuTensor.operations += 1
        if func == Tensor.device.__get__:
            return GPU
        if name == "cpu" or (name == "numpy" and kwargs.get("force")):
            with torch._C.DisableTorchFunctionSubclass():
                copy = args[0].detach().clone()
                return copy if name == "cpu" else copy.numpy()
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in ("matmul", "__matmul__", "mm", "addmm") and not args[-1].is_floating_point():
            raise RuntimeError("products of integer matrices are not implemented on cuda")
        # Indices may stay on the CPU, and a copy may cross over.
        operands = args[::2] if name in ("__getitem__", "__setitem__") else (args, kwargs)
        if name != "copy_" and any(type(each) is Tensor for each in tree_leaves(operands)):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        return super().__torch_function__(func, types, args, kwargs)


def install(monkeypatch):
    """From now on, what torch would make on `cuda` within `with torch.device(...)` is a `GpuTensor`."""

    def make(context, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func not in _device_constructors():
            return func(*args, **kwargs)
        if torch.device(kwargs.get("device") or context.device).type != GPU.type:
            return func(*args, **kwargs)
        if kwargs.get("generator") is not None:
            raise RuntimeError("expected a cuda generator, and found a cpu one")
        wants_gradient = kwargs.pop("requires_grad", False)
        made = func(*args, **kwargs | {"device": "cpu"})
        return Tensor._make_subclass(GpuTensor, made.clone(), wants_gradient)

    monkeypatch.setattr(DeviceContext, "__torch_function__", make)
