"""What a session says about its model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ._elements import ELEMENTS

if TYPE_CHECKING:
    from ._native import Info, Layer


def _spell(layers: "Sequence[Layer]") -> str:
    outer, *inner = layers
    parts = [ELEMENTS[outer["element_type"]].name] if outer["element_type"] else []
    if inner:
        parts.append(_spell(inner))
    return f"{outer['kind']}({','.join(parts)})"


def without_optional(layers: "Sequence[Layer]") -> "Sequence[Layer]":
    return layers[1:] if layers[0]["kind"] == "optional" else layers


class NodeArg:
    """An input or an output of a model."""

    def __init__(self, name: str, layers: "Sequence[Layer]") -> None:
        self.name = name
        self.type = _spell(layers)
        self._shape = without_optional(layers)[0]["shape"]

    @property
    def shape(self) -> list[int | str | None]:
        """A size, a name or `None` for each dimension. It is empty for any rank, and for what is no tensor."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


class ModelMetadata:
    """What a model says about itself."""

    def __init__(self, info: "Info") -> None:
        self.producer_name = info["producer"]
        self.graph_name = info["graph_name"]
        self.graph_description = info["graph_description"]
        self.domain = info["domain"]
        self.description = info["description"]
        self.version = info["version"]
        self._custom = info["metadata"]

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self._custom)


class Memory(NamedTuple):
    """What a model costs. `live_bytes` is `weights_bytes + scratch_bytes + result_bytes`."""

    live_bytes: int = 0
    peak_bytes: int = 0
    mapped_bytes: int = 0
    weights_bytes: int = 0
    scratch_bytes: int = 0
    result_bytes: int = 0
    cached_bytes: int = 0
    committed_bytes: int = 0
    reserved_bytes: int = 0
    limit_bytes: int | None = None
    threads: int = 0
