"""pyasc's `asc.lib.runtime`. A launch here has ended when it returns, so streams do nothing."""

from __future__ import annotations

from npulab.compat.config import Backend, Platform, set_platform
from npulab.runtime import current_session


def _nothing(*args: object, **options: object) -> None:
    pass


synchronize = synchronize_device = set_device = reset_device = destroy_stream = use_model = _nothing


def current_stream(device_id: int | None = None) -> int:
    return 0


create_stream = current_device = default_device = current_stream


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True


is_model = is_initialized = is_available


def current_platform() -> str:
    return f"Ascend{current_session().device.name}"


def get_soc_version() -> Platform:
    return Platform(current_platform())


def set_soc_version(soc_version: Platform) -> None:
    set_platform(Backend.Model, soc_version)
