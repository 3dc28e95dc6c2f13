"""Where values are, which in this package is always the CPU's memory."""

from typing import Any

from ._enums import OrtAllocatorType, OrtDeviceMemoryType, OrtMemType
from ._errors import Unsupported


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Unsupported(f"Ebb does not support values on the device {device_type!r}, only on 'cpu'")


class OrtDevice:
    """The CPU."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        require_cpu(ort_device_name)
        return OrtDevice()

    @staticmethod
    def cpu() -> int:
        return 0

    def device_type(self) -> int:
        return self.cpu()

    def device_id(self) -> int:
        return 0

    def device_vendor_id(self) -> int:
        return 0

    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType.DEFAULT


class OrtMemoryInfo:
    """The CPU's memory."""

    device_mem_type = OrtDeviceMemoryType.DEFAULT
    device_vendor_id = 0

    def __init__(
        self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType
    ) -> None:
        require_cpu(name)
        self.name = name
        self.allocator_type = allocator_type
        self.device_id = device_id
        self.mem_type = mem_type


CPU_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtArenaCfg:
    """An arena's tuning. It has no effect, since Ebb's heap does an arena's job."""

    def __init__(self, *settings: Any) -> None:
        pass


def create_and_register_allocator(
    memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None = None
) -> None:
    """Has no effect: sessions share one heap already."""


def create_and_register_allocator_v2(
    provider: str,
    memory_info: OrtMemoryInfo,
    options: dict[str, str],
    arena_config: OrtArenaCfg | None = None,
) -> None:
    """Has no effect: sessions share one heap already."""
