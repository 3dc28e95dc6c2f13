"""`InferenceSession`."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._description import Memory, ModelMetadata, NodeArg
from ._devices import CPU_MEMORY, OrtMemoryInfo
from ._elements import ELEMENTS
from ._forms import Extras, without_raw
from ._io_binding import IOBinding
from ._native import Model
from ._on_demand import OnDemand
from ._options import RunOptions, SessionOptions
from ._providers import CPU, Chosen, ProviderOptions, Providers, choose_providers
from ._recipe import Features, absolute, check_features, check_positive, recipe_of
from ._runner import Runner
from ._unsupported import Absent, AbsentMethod, present_names
from ._values import OrtValue

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# What `replace_onnxruntime` has asked of every session.
DEFAULT_FEATURES: Features = {}


def _features_among(keywords: Mapping[str, Any]) -> Features:
    """onnxruntime ignores keywords that it does not know, and programs do pass some."""
    features = DEFAULT_FEATURES.copy()
    for name, value in keywords.items():
        if name in Features.__annotations__:
            features[name] = value  # type: ignore[literal-required]
        else:
            warnings.warn(f"InferenceSession ignores the keyword {name!r}", stacklevel=3)
    check_features(features)
    return features


class InferenceSession:
    """A model, as in onnxruntime. Closing or collecting the session gives its memory back."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        disabled_optimizers: Sequence[str] | set[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
        **features: "Unpack[Features]",
    ) -> None:
        """`Features` lists Ebb's own keywords."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, and not {type(path_or_bytes)}")
        if not isinstance(sess_options, SessionOptions | None):
            remedy = "each process must call replace_onnxruntime for itself"
            raise TypeError(
                f"sess_options must be Ebb's SessionOptions, and not {type(sess_options)}; {remedy}"
            )
        if read_config_from_model:
            raise Absent("read_config_from_model")

        self._source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else absolute(os.fsdecode(path_or_bytes))
        )
        # Libraries read these private attributes of onnxruntime's, and those that `_open` sets.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = copy.deepcopy(sess_options) or SessionOptions()
        if disabled_optimizers:
            self._sess_options._entries["optimization.disable_specified_optimizers"] = ";".join(
                disabled_optimizers
            )

        self._features = _features_among(features)
        timeout = self._features.get("timeout")
        self._extras = None if timeout is None else Extras(timeout)
        asked = providers or self._sess_options._providers
        try:
            chosen = choose_providers(asked, provider_options if providers else None)
        except ValueError as error:
            # onnxruntime goes on too, so programs have been released with such mistakes.
            if not enable_fallback:
                raise
            warnings.warn(f"running on the CPU, since {error}", stacklevel=2)
            chosen = {}
        self._open(chosen)

    def _open(self, providers: Chosen) -> None:
        recipe = recipe_of(self._source, self._sess_options, providers, self._features)
        self._on_demand = OnDemand(recipe, self._features.get("idle_unload"))
        info = self._on_demand.info
        self._inputs_meta = [NodeArg(*port) for port in info["inputs"]]
        self._outputs_meta = [NodeArg(*port) for port in info["outputs"]]
        self._overridable_initializers = [NodeArg(*port) for port in info["overridable"]]
        self._model_meta = ModelMetadata(info)
        self._providers = list(dict.fromkeys([*info["providers"], CPU]))
        self._provider_options = {name: providers.get(name, {}) for name in self._providers}

        self._chosen_providers = providers
        self._runner = Runner(self._on_demand, self._inputs_meta)
        elements = [ELEMENTS.get(layers[-1]["element_type"]) for _, layers in info["outputs"]]
        self._has_raw_outputs = any(element and not element.numpy_type for element in elements)

    # Running

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
        *,
        timeout: float | None = None,
    ) -> list[Any]:
        """Gives the outputs that are named, or else all. They own their memory, and outlive the session."""
        extras = self._extras
        if timeout is not None:
            check_positive("timeout", timeout)
            extras = Extras(timeout)
        outputs = self._runner.run(output_names, input_feed, run_options, extras)
        return [without_raw(output) for output in outputs] if self._has_raw_outputs else outputs

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = self._runner.run(output_names, input_dict_ort_values, run_options, self._extras)
        return [OrtValue(output) for output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, and there calls `callback(outputs, user_data, error)`. Success is no text."""
        feed = dict(input_feed)

        def run_and_tell() -> None:
            try:
                outputs = self.run(output_names, feed, run_options)
            except Exception as error:  # noqa: BLE001 - the caller is waiting to hear.
                callback([], user_data, str(error))
            else:
                callback(outputs, user_data, "")

        threading.Thread(target=run_and_tell, name="ebb-run").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("an IOBinding serves only the session that made it")
        iobinding._run(self._runner, run_options, self._extras or Extras())

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def end_profiling(self) -> str:
        """Gives the path of the profile, or no text if there is none."""
        return self._on_demand.end_profiling()

    # Describing

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._outputs_meta)

    # Providers

    def get_providers(self) -> list[str]:
        """Those that run its nodes, and last the CPU's."""
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again, unless the providers come to the same."""
        self._on_demand.check_open()
        chosen = choose_providers(providers or [], provider_options if providers else None)
        if chosen != self._chosen_providers:
            self._open(chosen)

    def disable_fallback(self) -> None:
        """Has no effect: a run that fails is never made again on other providers."""

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails is never made again on other providers."""

    __dir__ = present_names
    get_input_epdevices = AbsentMethod()
    get_profiling_start_time_ns = AbsentMethod()
    get_provider_graph_assignment_info = AbsentMethod()
    get_tuning_results = AbsentMethod()
    release_captured_graph = AbsentMethod()
    run_with_ortvaluevector = AbsentMethod()
    set_ep_dynamic_options = AbsentMethod()
    set_tuning_results = AbsentMethod()

    # Ebb's own

    def memory(self) -> Memory:
        """What the model costs now, which is nothing while it is unloaded."""
        return self._on_demand.peek(lambda model: Memory(**model.memory()), Memory())

    def trim(self) -> None:
        """Gives back the free memory that is kept for the next run."""
        self._on_demand.peek(Model.trim, None)

    def is_loaded(self) -> bool:
        return self._on_demand.peek(lambda model: bool(model.memory()), False)

    def is_from_snapshot(self) -> bool:
        return self._on_demand.peek(lambda model: model.info()["snapshot"], False)

    def unload(self) -> bool:
        """Gives the model's memory back until the next run, and says whether it did.

        It does not during a run, until `end_profiling`, or if the model's file has changed or gone.
        """
        return self._on_demand.unload_if_unused()

    def close(self) -> None:
        """Gives the model's memory back for good. Runs under way, and later ones, raise `Closed`."""
        self._on_demand.close()
        self._source, self._model_bytes = b"", None

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads the model for itself, so a session can be an argument of a spawned process."""
        self._on_demand.check_open()
        return {name: value for name, value in vars(self).items() if name not in ("_on_demand", "_runner")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._chosen_providers)
