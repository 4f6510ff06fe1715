"""Processors with narrower vectors than this one get other code from the same source, and the same pixels."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

from streamproc import convert, orient, to_rgb, to_tensor
from tests.kernels.reference import noise
from tests.support import ROOT


def results():
    nv21, rgb = noise("nv21", (301, 150), orientation=6), noise("rgb", (150, 301))
    arrays = [to_rgb(nv21), *convert(rgb, "i420").planes, *orient(rgb, 5).planes]
    arrays += [
        to_tensor(nv21, (40, 70)),
        to_tensor(rgb, (50, 9)),
        to_tensor(rgb, (99, 99), filter="bilinear"),
    ]
    return np.concatenate([array.ravel() for array in arrays])


def test_avx2_agrees_with_the_kernels_in_use(tmp_path):
    if not binding.get_host_cpu_features().get("avx512bw"):
        pytest.skip("without AVX-512, the other tests already run the narrower code")
    code = (
        "import sys, numpy; from tests.kernels.test_widths import results; numpy.save(sys.argv[1], results())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "avx2.npy"], cwd=ROOT, env=environment, check=True)
    assert abs(np.load(tmp_path / "avx2.npy") - results()).max() < 0.01
