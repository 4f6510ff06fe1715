"""The neutral IR, lowered for a Raspberry Pi 4 by LLVM's AArch64 back end. Nothing is run."""

import re

import pytest
from llvmlite import binding, ir

from streamproc.frames import PixelFormat
from streamproc.kernels import blends, moves, taps
from streamproc.kernels.program import kernel_body
from streamproc.kernels.recolour import recolour
from streamproc.kernels.tensors import write_tensor
from streamproc.kernels.vector import trace
from streamproc.kernels.views import View

VIEW, NUMBER = View(0, 0, 0, 0), 0
MOVE = (VIEW, VIEW, NUMBER, NUMBER)
AXIS = [NUMBER] * len(taps.Axis._fields)


def planes(source, target):
    return [VIEW] * source, [VIEW] * target, VIEW, NUMBER, NUMBER


def conversion(source, target, formula):
    return {"formats": (PixelFormat(source), PixelFormat(target)), "formula": formula}


def assembly(kernel, arguments, constants):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this llvmlite has no AArch64 back end")
    module = ir.Module()
    module.triple = target.triple
    trace(module, "kernel", "+neon", kernel_body(kernel, arguments, constants))
    machine, parsed = (
        target.create_target_machine(cpu="cortex-a72", opt=3),
        binding.parse_assembly(str(module)),
    )
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize(
    ("kernel", "arguments", "constants", "wanted"),
    [
        (recolour, planes(2, 1), conversion("nv21", "rgb", "decode"), ["smull", "umull", "sqadd", "st3"]),
        (recolour, planes(3, 1), conversion("i420", "rgb", "decode"), ["smull", "umull", "sqadd", "st3"]),
        (recolour, planes(1, 1), conversion("yuyv", "rgb", "decode"), ["smull", "sqadd", "st3"]),
        (recolour, planes(1, 3), conversion("rgb", "i420", "encode"), ["ld3", "umull"]),
        (moves.transpose, MOVE, {"size": 1}, ["zip1", "zip2"]),
        (moves.transpose, MOVE, {"size": 3}, ["tbl"]),
        (moves.mirror, MOVE, {"size": 1}, ["rev64"]),
        (moves.mirror, MOVE, {"size": 3}, ["tbl"]),
        (blends.first_blend_of_two, (VIEW, *MOVE), {}, ["mla", "zip1"]),
        (blends.first_blend_of_many, (VIEW, *MOVE), {"fine": False}, ["mla", "zip1"]),
        (blends.second_blend, (VIEW, VIEW, *MOVE, NUMBER), {"turned": False}, ["smlal", "fmla", "zip1"]),
        (taps.down_taps, (VIEW, AXIS, *[NUMBER] * 3), {}, ["fdiv", "fcvtzs"]),
        (taps.across_taps, (VIEW, AXIS, *[NUMBER] * 6), {}, ["fdiv", "fcvtzs"]),
        (write_tensor, planes(3, 1), {"decode": True, "grey": False, "dtype": "float32"}, ["fmla", "st3"]),
    ],
)
def test_hot_loops_become_neon(kernel, arguments, constants, wanted):
    code = assembly(kernel, arguments, constants)
    assert set(wanted) <= set(re.findall(r"^\t(\w+)\t(?:\{ )?v\d+\.", code, re.MULTILINE))
    lane_by_lane = re.findall(r"^\t(?:[su]?mov|ld1|st1)\t.*\.[bh] ?\}?\[\d+\]", code, re.MULTILINE)
    assert len(lane_by_lane) <= 4  # a few are in the code for ragged ends
