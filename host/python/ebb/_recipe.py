"""Puts a session's options and Ebb's keywords together into one load."""

import os
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ._log import level_for
from ._options import SessionOptions
from ._providers import CPU, Chosen

SAVE_PATH = "session.optimized_model_filepath"


class Features(TypedDict, total=False):
    """Ebb's own keywords, of `InferenceSession` and `replace_onnxruntime`."""

    # Bytes for the model's load and its runs. Past that they raise OutOfMemory.
    memory_limit: int | None
    # Seconds without a run, after which the model is unloaded until the next.
    idle_unload: float | None
    # Seconds after which a run raises TimedOut.
    timeout: float | None
    # A folder that keeps the optimized model, for later loads to map.
    cache_dir: str | os.PathLike[str] | None
    # Whether cache_dir also keeps a snapshot, which loads in milliseconds. Nobody else may write to the folder.
    snapshot: bool
    # Whether the runtime is in a process of its own. By default it is if a provider needs that.
    isolate: bool | None
    # Whether weights stay in the page cache. The file must then not be truncated or rewritten in place.
    map_weights: bool


class Recipe(NamedTuple):
    """One load. `src/load.rs` reads the fields. Paths are absolute, since it may be made again later."""

    source: str | bytes
    log_level: int
    isolate: bool
    threads: int
    optimization: int
    memory_limit: int | None
    map_weights: bool
    cache_dir: str | None
    snapshot: bool
    data_dir: str | None
    profile_prefix: str | None
    dimensions: Sequence[tuple[str, int]]
    settings: Sequence[tuple[str, str]]
    operator_libraries: Sequence[str]
    providers: Sequence[tuple[str, Sequence[tuple[str, str]]]]

    def again(self) -> "Recipe":
        """For a later load, which is not to write the optimized model or a profile once more."""
        settings = [setting for setting in self.settings if setting[0] != SAVE_PATH]
        return self._replace(settings=settings, profile_prefix=None)


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 < value < 2**64):
        raise ValueError(f"{name} must be a positive number or None, and not {value!r}")


def check_features(features: Features) -> None:
    for name in ("memory_limit", "idle_unload", "timeout"):
        check_positive(name, features.get(name))


def absolute(path: str | os.PathLike[str]) -> str:
    """Unlike `abspath` it keeps "..", which after a link leads elsewhere."""
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def recipe_of(source: str | bytes, options: SessionOptions, providers: Chosen, features: Features) -> Recipe:
    is_file = isinstance(source, str)
    if features.get("snapshot") and not is_file:
        warnings.warn("a model that is given as bytes has no snapshot", stacklevel=4)
    settings = dict(options._entries)
    if options.optimized_model_filepath:
        settings[SAVE_PATH] = os.fspath(options.optimized_model_filepath)
    others = [(name, list(own.items())) for name, own in providers.items()]
    isolate, cache_dir, limit = (
        features.get("isolate"),
        features.get("cache_dir"),
        features.get("memory_limit"),
    )
    return Recipe(
        source=source,
        log_level=level_for(options.log_severity_level),
        isolate=bool(providers if isolate is None else isolate),
        threads=max(options.intra_op_num_threads, 0),
        optimization=options.graph_optimization_level,
        memory_limit=None if limit is None else int(limit),
        map_weights=bool(features.get("map_weights")),
        cache_dir=None if cache_dir is None else absolute(cache_dir),
        snapshot=bool(features.get("snapshot")) and is_file,
        # That is where onnxruntime looks for the external data of bytes.
        data_dir=None if is_file else _working_folder(),
        profile_prefix=absolute(options.profile_file_prefix) if options.enable_profiling else None,
        dimensions=list(options._dimensions.items()),
        settings=list(settings.items()),
        operator_libraries=options._operator_libraries,
        providers=[*others, (CPU, [])] if others else [],
    )
