"""Tensors that are read only when they are used, and only as far as they are used.

1. A view of a lazy tensor is lazy, and reads nothing.
2. A function that is known only to copy its arguments reads just their elements. It is done when it returns.
   A conversion is such a copy, even if it changes nothing.
3. Any other function reads the whole stored tensor, once. From then on every view of that tensor stands for that
   memory, so writes and aliasing are as they would be for an ordinary tensor.
4. A few functions take a tensor's memory without asking its class. They raise, since there is none.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import EllipsisType, NoneType
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from crowfly import _native
from crowfly._core.buffers import view_of
from crowfly._core.handles import Handle
from crowfly._core.reader import read_into
from crowfly.torch._stored_tensor import StoredTensor
from crowfly.torch._tensor_reads import TensorReads

Function = Callable[..., Any]


def _functions(names: str) -> set[Function]:
    """Tensor's methods and getters of those names, and torch's functions."""
    members = [getattr(Tensor, name) for name in names.split()]
    functions = [vars(torch).get(name) for name in names.split()]
    return {member if callable(member) else member.__get__ for member in members} | set(filter(callable, functions))


_SHAPE = _functions("shape size dim ndim numel nelement stride storage_offset is_contiguous nbytes __len__")
_KIND = _functions("dtype element_size itemsize is_floating_point is_complex layout is_sparse is_quantized is_nested")
_PLACE = _functions("device is_cpu is_cuda is_meta")
_VIEWS = _functions(
    "narrow select __getitem__ chunk split unbind t T mT transpose permute squeeze unsqueeze view detach data "
    "reshape flatten unflatten contiguous"  # These four may copy instead.
)
_CONVERSIONS = _functions("to cpu cuda float half bfloat16")
_VIEW_ARGUMENTS = {int, slice, NoneType, EllipsisType, torch.Size, torch.dtype}
_CONVERSION_ARGUMENTS = {int, bool, str, NoneType, torch.device, torch.dtype}
_COPIES = _functions("clone") | {torch.cat, torch.concat, torch.stack}
_ASSIGNMENTS = {Tensor.copy_, Tensor.__setitem__}
_ON_CPU = torch.empty(0, device="cpu")
_SET_DATA = vars(torch.Tensor.__base__)["data"].__set__


@contextmanager
def _unobserved() -> Iterator[None]:
    """Hides a read's own steps from modes, such as the one with which vLLM counts the elements that it has loaded."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def _fill(target: Tensor, file: Handle, source: StoredTensor) -> None:
    if not source.nbytes:
        return
    is_one_run = target.is_contiguous() and not (target.is_conj() or target.is_neg())
    if is_one_run and source.is_dense and source.dtype == target.dtype and (target.is_cuda or target.is_cpu):
        if not target.is_cuda:
            _native.prefer_huge_pages(target.data_ptr(), target.nbytes)
        read_into(file, [(source.offset, view_of(target, writable=True))])
        return
    with TensorReads() as reads:
        reads.add(file, source, target.detach(), "", lambda: None)
        reads.finish()


class _Storage:
    """What the views of one stored tensor share."""

    def __init__(self, file: Handle, stored: StoredTensor) -> None:
        self.file, self.stored = file, stored
        self.memory: Tensor | None = None
        self._lock = threading.Lock()

    def read(self) -> Tensor:
        with self._lock, torch.inference_mode(False):
            if self.memory is None:
                memory = torch.empty(self.stored.shape, dtype=self.stored.dtype, device="cpu")
                _fill(memory, self.file, self.stored)
                self.memory = memory
            return self.memory


class LazyTensor(Tensor):
    """A CPU tensor with no memory of its own. Any thread may use it."""

    _storage: _Storage
    _view: Tensor  # On the meta device, until it is resolved.

    def __new__(cls, storage: _Storage, view: Tensor) -> Self:
        offset = view.storage_offset()
        # Rule 4. `tensor.data = ...` refuses a tensor that was made on the meta device, whichever device it reports.
        made: Self = Tensor._make_wrapper_subclass(
            cls, view.shape, view.stride(), offset, dtype=view.dtype, device=torch.device("meta"), dispatch_device=True
        )
        torch._C._set_throw_on_mutable_data_ptr(made)  # For to_dlpack.
        made._storage, made._view = storage, view
        return made

    @classmethod
    def of(cls, file: Handle, stored: StoredTensor) -> Self:
        return cls(_Storage(file, stored), torch.empty(stored.shape, dtype=stored.dtype, device="meta"))

    def resolved(self) -> Tensor:
        """The ordinary tensor that this stands for, by rule 3."""
        with _unobserved(), torch.inference_mode(False):
            if (view := self._view).is_meta:
                memory = self._storage.read().untyped_storage()
                place = view.storage_offset(), view.shape, view.stride()
                self._view = torch.empty(0, dtype=view.dtype, device="cpu").set_(memory, *place)
            return self._view

    def read(self) -> Tensor:
        """An ordinary tensor with these values, which may or may not share them."""
        if not self._is_unread():
            return self.resolved()
        with _unobserved():
            target = torch.empty_like(self._view, device="cpu")
            self._read_into(target)
            return target

    def _is_unread(self) -> bool:
        return self._storage.memory is None

    def _read_into(self, target: Tensor) -> None:
        view, storage = self._view, self._storage
        offset = storage.stored.offset + int(view.storage_offset()) * view.itemsize
        _fill(target, storage.file, StoredTensor(offset, view.dtype, tuple(view.shape), view.stride()))

    def _viewed(self, function: Function, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        result = function(self._view, *arguments, **named)
        if all(view.untyped_storage() is self._view.untyped_storage() for view in tree_leaves(result)):
            return tree_map_only(Tensor, lambda view: LazyTensor(self._storage, view), result)
        return function(self.read(), *arguments, **named)

    @classmethod
    def __torch_function__(
        cls, function: Function, types: Any, arguments: Sequence[Any] = (), named: dict[str, Any] | None = None
    ) -> Any:
        named = named or {}
        first, rest = arguments[0] if arguments else None, arguments[1:]
        is_copied = function in _ASSIGNMENTS and not isinstance(first, cls)
        if function in _PLACE:
            return function(_ON_CPU)
        if is_copied and all(each._is_unread() for each in rest if isinstance(each, cls)):
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **named)
        if isinstance(first, cls):
            if function in _SHAPE or function in _KIND:
                return function(first._view, *rest, **named)
            if first._is_unread():
                kinds = set(map(type, tree_leaves((rest, named))))
                if function in _VIEWS and kinds <= _VIEW_ARGUMENTS:
                    return first._viewed(function, rest, named)
                if function in _CONVERSIONS and kinds <= _CONVERSION_ARGUMENTS:
                    return function(first.read(), *rest, **named)
            # torch.nn.Parameter() calls these two, and insists on the type that it was given.
            if function in (Tensor.detach, Tensor.requires_grad_):
                view = function(first.resolved(), *rest, **named)
                return first if view is first._view else cls(first._storage, view)
        only_copies = function in _COPIES and "out" not in named
        arguments, named = tree_map_only(cls, cls.read if only_copies else cls.resolved, (arguments, named))
        return function(*arguments, **named)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Function, types: Any, arguments: Sequence[Any] = (), named: dict[str, Any] | None = None
    ) -> Any:
        """Copies come here, once autograd and any modes have seen them. So does whatever evades the method above."""
        if function is torch.ops.prim.device.default:
            return _ON_CPU.device
        if function is torch.ops.aten._has_compatible_shallow_copy_type.default:
            return False  # Rule 4. In inference mode, `tensor.data = ...` asks here.
        if function is torch.ops.aten.copy_.default and not isinstance(target := arguments[0], cls):
            source = arguments[1]
            with _unobserved():
                if target.is_meta:
                    return target
                is_ordinary = type(target).__torch_dispatch__ is Tensor.__torch_dispatch__
                is_dense = target.layout == torch.strided and not target.is_quantized
                if source._is_unread() and is_ordinary and is_dense and target.shape == source._view.shape:
                    source._read_into(target)
                    return target
            return function(target, source.read())
        arguments, named = tree_map_only(cls, cls.resolved, (arguments, named or {}))
        return function(*arguments, **named)


class ResolveAssignments(TorchFunctionMode):
    """`parameter.data = tensor` takes the tensor's memory without asking its class, and only a mode can step in."""

    def __torch_function__(
        self, function: Function, types: Any, arguments: Sequence[Any] = (), named: dict[str, Any] | None = None
    ) -> Any:
        if function == _SET_DATA and isinstance(arguments[1], LazyTensor):
            arguments = arguments[0], arguments[1].resolved()
        return function(*arguments, **named or {})


def resolve_kept(model: torch.nn.Module) -> None:
    """Replaces any lazy tensors that the model's modules have kept as attributes, parameters or buffers."""
    for module in model.modules():
        parameters = dict(module.named_parameters(recurse=False))
        for name, value in (vars(module) | dict(module.named_buffers(recurse=False)) | parameters).items():
            if isinstance(value, LazyTensor):
                tensor = value.resolved()
                setattr(
                    module, name, torch.nn.Parameter(tensor, tensor.requires_grad) if name in parameters else tensor
                )
