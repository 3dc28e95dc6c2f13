"""Makes a session's runs, with their `RunOptions`, timeouts and buffers."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._description import NodeArg
from ._errors import Cancelled, Gone, InvalidArgument
from ._forms import Extras
from ._inputs import Converter
from ._native import Adapter, Model
from ._on_demand import OnDemand
from ._options import LoraAdapter, RunOptions

# A session has no arena, so this trims the heap.
SHRINK_ARENA = "memory.enable_memory_arena_shrinkage"


class Runner:
    def __init__(self, on_demand: OnDemand, inputs: Sequence[NodeArg]) -> None:
        self._on_demand = on_demand
        self._convert = Converter(on_demand.info)
        self._required = [port.name for port in inputs if not port.type.startswith("optional")]
        # Each load of the model needs its own copies of adapters. These are the last one's.
        self._adapters: tuple[weakref.ref[Model], weakref.WeakKeyDictionary[LoraAdapter, Adapter]] | None = (
            None
        )

    def run(
        self,
        names: Iterable[str] | None,
        inputs: Mapping[str, Any],
        options: RunOptions | None,
        extras: Extras | None,
    ) -> list[Any]:
        # A run may be tried twice, so it gets nothing that can be read only once.
        feed = inputs if isinstance(inputs, dict) else dict(inputs)
        chosen = names if names is None or isinstance(names, (list, str)) else list(names)
        while True:
            model = self._on_demand.model or self._on_demand.load()
            try:
                if options and (options._entries or options._adapters):
                    return self._run_with(model, options, chosen, feed, extras or Extras())
                return model.run(chosen, feed, self._convert, options._switch if options else None, extras)
            except (Gone, Cancelled) as error:
                if not self._on_demand.recover(model, error):
                    raise
            except InvalidArgument:
                self._check_required(feed)
                raise

    def _check_required(self, feed: dict[str, Any]) -> None:
        """onnxruntime has another exception for these."""
        if missing := [name for name in self._required if name not in feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            ) from None

    def _run_with(
        self,
        model: Model,
        options: RunOptions,
        names: Sequence[str] | None,
        feed: dict[str, Any],
        extras: Extras,
    ) -> list[Any]:
        settings = dict(options._entries)
        trims = settings.pop(SHRINK_ARENA, "")
        adapters = [self._loaded(model, adapter) for adapter in options._adapters]
        extras = extras._replace(settings=list(settings.items()), adapters=adapters)
        outputs = model.run(names, feed, self._convert, options._switch, extras)
        if trims:
            self._on_demand.peek(Model.trim, None)
        return outputs

    def _loaded(self, model: Model, adapter: LoraAdapter) -> Adapter:
        adapters = self._adapters
        if adapters is None or adapters[0]() is not model:
            adapters = self._adapters = weakref.ref(model), weakref.WeakKeyDictionary()
        _, loaded = adapters
        if adapter not in loaded:
            loaded[adapter] = model.load_adapter(adapter._content)
        return loaded[adapter]
