"""MatmulConfig, and what becomes of each of its options in both languages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import make_dataclass
from typing import Any

# An option starts at 0 unless it says otherwise. "untimed" ones change only the chip's speed.
_TABLE = {
    "obeyed": """do_norm=1 do_multi_data_load do_basic_block basic_m basic_n basic_k step_m step_n
        intrinsics_check batch_mode=1 is_bias_batch=1 schedule_type iterate_mode=255
        enable_set_bias=1 enable_set_tail=1 enable_set_org_shape=1 enable_quant_vector=1
        enable_get_tensor_c=1 is_enable_channel_split enable_mix_dual_master""",
    "refused": """is_n_batch is_partial_output do_special_basic_block intra_block_part_sum
        is_co1_shared enable_relu""",
    "untimed": """do_special_mdl do_ib_share_norm do_mte2_preload en_unit_flag=1 enable_init=1
        enable_end=1 iterate_order=2 enable_double_cache enable_static_pad_zeros is_a2b2_shared
        enable_kdim_reorder_load batch_out_mode single_core_m single_core_n single_core_k""",
    "no effect": """en_vec_nd2nz base_mn single_core_mn is_per_tensor has_anti_quant_offset
        enable_set_define_data=1 enable_reuse=1 enable_ub_reuse enable_l1_cache_ub
        shared_co1_buffer_size=65536 enable_l1_bank_conflict_optimise""",
}
OPTIONS = {
    fate: {name: int(value or 0) for name, _, value in (w.partition("=") for w in row.split())}
    for fate, row in _TABLE.items()
}
_FIELDS = [(name, int, value) for row in OPTIONS.values() for name, value in row.items()]
MatmulConfig: Any = make_dataclass("MatmulConfig", _FIELDS, kw_only=True)
MatmulConfig.__module__ = __name__

# The vendor compiles a call out unless this option has this bit.
SWITCHES = {
    **{op: (f"enable_{op}", 1) for op in ("set_bias", "set_tail", "set_org_shape", "get_tensor_c")},
    **{f"set_quant_{kind}": ("enable_quant_vector", 1) for kind in ("scalar", "vector")},
    **{f"iterate{op}": ("iterate_mode", 1 << n) for n, op in enumerate(("", "_all", "_batch"))},
}
# pyasc's getters have names of their own for these options.
_RENAMED = {
    "intrinsics_limit": "intrinsics_check", "batch_loop": "is_n_batch", "bmm_mode": "batch_mode",
    "is_vec_nd2_nz": "en_vec_nd2nz", "is_msg_reuse": "enable_reuse",
    "is_double_cache": "enable_double_cache", "do_mte2_pre_load": "do_mte2_preload",
}  # fmt: skip


def _getter(parameters: str) -> Callable[..., Any]:
    """As in pyasc, a getter passes its arguments on, and leaves the template at Norm."""

    def get_config(*values: int, **named: int) -> Any:
        given = dict(zip(parameters.split()[: len(values)], values, strict=True), **named)
        return MatmulConfig(**{_RENAMED.get(name, name): value for name, value in given.items()})

    return get_config


_ALL, _BASIC = "intrinsics_limit batch_loop", "basic_m basic_n basic_k"
_NORM = f"{_ALL} is_vec_nd2_nz bmm_mode"
_MDL = f"{_ALL} do_mte2_preload is_vec_nd2_nz is_per_tensor has_anti_quant_offset"
get_normal_config = _getter(f"{_NORM} is_msg_reuse iterate_order schedule_type en_unit_flag")
get_ib_share_norm_config = _getter(f"{_NORM} is_double_cache en_unit_flag")
get_special_mdl_config = _getter(_MDL)
get_mdl_config = _getter(
    f"{_MDL} en_unit_flag is_msg_reuse enable_ub_reuse enable_l1_cache_ub enable_mix_dual_master "
    "enable_kdim_reorder_load"
)
get_basic_config = _getter(f"{_BASIC} {_ALL} bmm_mode")
get_special_basic_config = _getter(
    f"{_BASIC} single_core_m single_core_n single_core_k step_m step_n {_ALL} bmm_mode"
)
