"""The library that `src/` builds."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, final, type_check_only

from typing_extensions import Self

from ._forms import Extras, Form
from ._recipe import Recipe
from ._runtime import Libraries

__all__ = [
    "Adapter",
    "Model",
    "ModelFile",
    "Switch",
    "begin_process",
    "deliver_log",
    "describe_runtime",
    "load",
]

@type_check_only
class Layer(TypedDict):
    kind: Literal["tensor", "seq", "map", "optional", "opaque"]
    element_type: int
    shape: list[int | str | None]

@type_check_only
class Info(TypedDict):
    inputs: list[tuple[str, list[Layer]]]
    overridable: list[tuple[str, list[Layer]]]
    outputs: list[tuple[str, list[Layer]]]
    producer: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    metadata: dict[str, str]
    providers: list[str]
    snapshot: bool
    prepared: bool

@final
class Switch:
    def is_on(self) -> bool: ...
    def turn(self, on: bool) -> None: ...

@final
class ModelFile:
    def __new__(cls, path: str) -> Self: ...
    def is_in_place(self) -> bool: ...
    def content(self) -> bytes: ...
    def close(self) -> None: ...

@final
class Adapter: ...

@final
class Model:
    def info(self) -> Info: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        feed: dict[str, Any],
        convert: Callable[[str, Any], Form | None],
        switch: Switch | None,
        extras: Extras | None,
    ) -> list[Any]: ...
    def load_adapter(self, content: bytes) -> Adapter: ...
    def memory(self) -> dict[str, Any]: ...
    def trim(self) -> None: ...
    def end_profiling(self) -> str: ...
    def is_open(self) -> bool: ...
    def close(self) -> None: ...
    def forget_runs(self) -> None: ...
    def idle_seconds(self) -> float | None: ...
    def close_if_idle(self, seconds: float) -> bool: ...

def load(libraries: Libraries, recipe: Recipe) -> Model: ...
def describe_runtime(libraries: Libraries, isolate: bool) -> tuple[str, list[str]]: ...
def deliver_log() -> None: ...
def begin_process(main_thread: int) -> None: ...
