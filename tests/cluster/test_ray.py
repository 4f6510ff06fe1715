"""A real two-node Ray cluster. Ray probes outside addresses, so it runs where there is only loopback."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, need
from tests.support.scenes import without_display


@pytest.mark.timeout(620)
def test_streams_and_folders_survive_the_loss_of_workers_and_nodes(model, tmp_path):
    isolated = [
        "unshare",
        "--map-root-user",
        "--net",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    need(shutil.which("unshare") and shutil.which("ip"), "needs unshare and ip")
    need(subprocess.run([*isolated, "true"]).returncode == 0, "needs unprivileged namespaces")
    command = [*isolated, sys.executable, "-m", "tests.cluster.scenario", model, tmp_path]
    run = subprocess.run(
        command, cwd=ROOT, env=without_display(), capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-5000:]
