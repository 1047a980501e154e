"""The vendor's tiling structs, and what their fields have to hold for a given shape.

A tiling is free in a few fields, such as how many rows go at a time. `plan` works out the others
from those, so the host's helpers fill a tiling by the same code that checks it in a kernel.
"""

from __future__ import annotations

import re
from typing import Any, ClassVar

from npulab import ops
from npulab.library.structs import Field, Struct
from npulab.library.work import Work
from npulab.ops.memory.buffers import round_up

Plan = tuple[list[float], int]  # the fields in their order, and the bytes of scratch that they use


class Tiling(Struct):
    """In `fields` a type may follow a colon. The kernel reads no field that is in brackets."""

    step: ClassVar[str]  # the field that says how much goes at a time
    fields: ClassVar[str]

    def __init_subclass__(cls) -> None:
        listed = re.findall(r"(\w+):?(\w*)", cls.fields)
        cls.struct_fields = {n: Field(getattr(ops, kind or "uint32"), 0) for n, kind in listed}

    def plan(self: Any, w: Work, step: int) -> Plan:
        raise NotImplementedError

    def fill(self, work: Work, step: int) -> None:
        for name, value in zip(self.struct_fields, self.plan(work, step)[0], strict=True):
            setattr(self, name, value)


def _rounds(rows: int, step: int) -> tuple[int, int]:
    return divmod(rows, step) if step else (0, 0)


class SoftMaxTiling(Tiling):
    """A kernel works it out anew unless `src_m` and `src_k` are its shape, so it may be empty."""

    step = "split_m"
    fields = """src_m src_k (src_size) (out_max_m) (out_max_k) (out_max_size) split_m split_k
        split_size reduce_m reduce_k reduce_size range_m tail_m tail_split_size tail_reduce_size"""

    def plan(self: Any, w: Work, step: int) -> Plan:
        block = int(self.reduce_k) if self.reduce_k in (8, 16) else 32 // w.size
        boxes = (w.rows, w.pitch), (w.rows, block), (step, w.pitch), (step, block)
        values = [each for m, k in boxes for each in (m, k, m * k)]
        rounds, tail = _rounds(w.rows, step)
        row_bytes = 4 * (8 + 64 + w.pitch * (w.size == 2))
        return [*values, rounds, tail, tail * w.pitch, tail * block], step * row_bytes


class LogSoftMaxTiling(SoftMaxTiling):
    """The kernel always works it out anew."""


class RmsNormTiling(Tiling):
    """`b_length` × `s_length` rows of `h_length`. Fill it with `get_rms_norm_tiling_info`."""

    step = "main_bs_length"
    fields = """b_length s_length h_length original_h_length reciprocal_of_h_length:float32
        main_bsh_length main_bs_length main_bs_length_align loop_round input_tail_pos
        tail_bsh_length tail_bs_length"""

    def plan(self: Any, w: Work, step: int) -> Plan:
        sums = round_up(max(step, int(self.main_bs_length_align)), 8)
        rounds, tail = _rounds(w.rows, step)
        shape = [self.b_length, self.s_length, w.pitch, w.columns, 1 / w.columns]
        main = [step * w.pitch, step, sums, rounds]
        rest = [rounds * step * w.pitch, tail * w.pitch, tail]
        return shape + main + rest, 4 * (sums + step * w.pitch * 4 // w.size)


class LayerNormTiling(Tiling):
    """As RmsNormTiling. Fill it with `get_layer_norm_nd_tiling_info`."""

    step = "bs_cur_length"
    fields = """b_length s_length h_length original_h_length (input_x_size) mean_var_size
        (number_of_tmp_buf) mean_tmp_tensor_pos (mean_tmp_tensor_size) variance_tmp_tensor_pos
        (variance_tmp_tensor_size) (tmp_buf_size) (one_tmp_size) first_tmp_start_pos
        second_tmp_start_pos third_tmp_start_pos loop_round input_round_size input_tail_size
        input_tail_pos mean_var_round_size mean_var_tail_size mean_var_tail_pos bsh_cur_length
        bs_cur_length last_dim_value_back:float32"""

    def plan(self: Any, w: Work, step: int) -> Plan:
        piece, column, slots = step * w.pitch, round_up(w.rows, 8), 3 - w.spares_a_slot
        first, (rounds, tail) = 2 * column * (w.size == 2), _rounds(w.rows, step)
        shape = [self.b_length, self.s_length, w.pitch, w.columns, w.rows * w.pitch, w.rows]
        statistics = [slots, 0, column, column, column]
        scratch = [self.tmp_buf_size, piece, first, first + piece, first + 2 * piece]
        loop = [rounds, piece, tail * w.pitch, rounds * piece, step, tail, rounds * step]
        values = [*shape, *statistics, *scratch, *loop, piece, step, 1 / w.columns]
        return values, 4 * (first + slots * piece)


class TopkTiling(Tiling):
    """Fill it with `topk_tiling_func`. It also serves for fewer rows than it was made for."""

    step = "all_data_size"
    fields = """tmp_local_size all_data_size inner_data_size sort_repeat mrg_sort_repeat
        k_align_four_bytes k_align_two_bytes mask_offset mask_vreducev2_four_bytes
        mask_vreducev2_two_bytes mrg_sort_src1offset mrg_sort_src2offset mrg_sort_src3offset
        mrg_sort_two_queue_src1_offset (mrg_four_queue_tail_para1) (mrg_four_queue_tail_para2)
        src_index_offset copy_ub_to_ub_block_count topk_mrg_src1_mask_size_offset
        topk_n_small_src_index_offset vreduce_val_mask0 vreduce_val_mask1 vreduce_idx_mask0
        vreduce_idx_mask1 """ + " ".join(f"vreducehalf_val_mask{n}:uint16" for n in range(8))

    def plan(self: Any, w: Work, step: int) -> Plan:
        count, record, k = max(step, w.rows * w.pitch), 8 // w.size, w.k
        rows, indices = count // w.pitch, (not w.is_init_index) * 4 // w.size
        if w.is_small:
            masks_at = count * (record + (not w.is_largest))
            index_at = masks_at + 64 // w.size
            total = index_at + count * indices
            head = [total, count, count * record, 0, 0, round_up(k, 8), 0, rows * k, *[0] * 10]
            scores = _picks(k * (w.size == 4), 2, 32), _picks(k * (w.size == 2), 4, 16)
            masks = [*scores[0], *(2 * word for word in _picks(k, 2, 32)), *scores[1]]
            return [*head, masks_at, index_at * bool(indices), *masks], total * w.size
        n, index_at = w.pitch, 2 * record * w.pitch
        head = [index_at + n * indices, count, n * record, n // 32, n // 4]
        results = [round_up(k, 8), round_up(k, 16), rows * round_up(k, 32 // w.size), 2 * k, 4 * k]
        merges = [record, 2 * record, 3 * record, record, 2 * n, record // 2]
        rest = [index_at * bool(indices), n // 4, *[0] * 14]
        return [*head, *results, *merges, *rest], head[0] * w.size


def _picks(k: int, every: int, bits: int) -> list[int]:
    """The words of a mask over 32 records of `every` elements, which picks from the first k."""
    mask = sum(1 << every * n for n in range(k))
    return [(mask >> start) % (1 << bits) for start in range(0, 32 * every, bits)]
