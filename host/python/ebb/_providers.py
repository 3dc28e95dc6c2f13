"""Reads the `providers` and `provider_options` of a session."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._runtime import get_available_providers

CPU = "CPUExecutionProvider"
# onnxruntime always lists it as available, and it runs no node.
AZURE = "AzureExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]
Chosen: TypeAlias = dict[str, dict[str, str]]


def _pairs(providers: Providers, options: ProviderOptions | None) -> list[tuple[str, Mapping[Any, Any]]]:
    if not isinstance(providers, Sequence) or not isinstance(options, Sequence | None):
        raise ValueError("'providers' and 'provider_options' must be sequences")  # noqa: TRY004
    # onnxruntime takes a lone name for a sequence of letters, and warns of each.
    listed = [providers] if isinstance(providers, str) else providers
    if options is not None and len(options) != len(listed):
        raise ValueError("'providers' and 'provider_options' must have the same length")
    pairs = []
    for index, provider in enumerate(listed):
        match provider, {} if options is None else options[index]:
            case (str(name), Mapping() as own):
                pairs.append((name, own))
            case ((str(name), Mapping() as own), _) if options is None:
                pairs.append((name, own))
            case _:
                raise ValueError(
                    f"a provider is a name, with options once in a dictionary, and not {provider!r}"
                )
    return pairs


def choose_providers(providers: Providers, options: ProviderOptions | None) -> Chosen:
    """Those that come before the CPU's, which takes every node that is left."""
    chosen: Chosen = {}
    for name, own in _pairs(providers, options):
        if name == CPU:
            break
        if name == AZURE:
            continue
        if name in get_available_providers():
            chosen.setdefault(name, {str(key): str(value) for key, value in own.items()})
        else:
            available = ", ".join(get_available_providers())
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names: {available}", stacklevel=3
            )
    return chosen
