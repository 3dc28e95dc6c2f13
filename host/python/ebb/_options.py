"""`SessionOptions` and `RunOptions`, which only hold what they are told."""

import os
from collections.abc import Mapping

from ._enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from ._native import Switch
from ._unsupported import AbsentMethod, present_names


def _entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]


class SessionOptions:
    """The options of an `InferenceSession`, which takes a copy."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimized_model_filepath = ""
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self.log_severity_level = -1

        # These have no effect. They tune what Ebb does in a way of its own, and change no answer on the CPU.
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.inter_op_num_threads = 0
        self.log_verbosity_level = 0
        self.logid = ""
        self.use_deterministic_compute = False
        self.use_per_session_threads = True

        self._entries: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
        self._operator_libraries: list[str] = []
        self._providers: list[tuple[str, dict[str, str]]] = []

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dimensions[name] = size

    def register_custom_ops_library(self, library: str | os.PathLike[str], /) -> None:
        """The library is opened when a session is made."""
        library = os.fspath(library)
        self._operator_libraries.append(os.path.abspath(library) if os.sep in library else library)

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    __dir__ = present_names
    add_external_initializers = AbsentMethod()
    add_external_initializers_from_files_in_memory = AbsentMethod()
    add_free_dimension_override_by_denotation = AbsentMethod()
    add_initializer = AbsentMethod()
    add_provider_for_devices = AbsentMethod()
    clear_ep_context_data_read_func = AbsentMethod()
    set_ep_context_data_read_func = AbsentMethod()
    set_load_cancellation_flag = AbsentMethod()
    set_provider_selection_policy = AbsentMethod()
    set_provider_selection_policy_delegate = AbsentMethod()


class LoraAdapter:
    """LoRA weights, for `RunOptions.add_active_adapter`."""

    def __init__(self) -> None:
        self._content = b""

    def Load(self, path: str | os.PathLike[str], /) -> None:
        """Reads an `.onnx_adapter` file. It is checked by the first run that uses it."""
        with open(path, "rb") as file:
            self._content = file.read()


class RunOptions:
    """The options of any number of runs."""

    def __init__(self) -> None:
        # These have no effect. The session's options decide what is logged, and the whole graph runs.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

        self._entries: dict[str, str] = {}
        self._adapters: list[LoraAdapter] = []
        self._switch = Switch()

    @property
    def terminate(self) -> bool:
        """While it is true, the runs that have these options fail, those under way too."""
        return self._switch.is_on()

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        self._switch.turn(bool(terminate))

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key, "RunOptions")

    def add_active_adapter(self, adapter: LoraAdapter, /) -> None:
        self._adapters.append(adapter)
