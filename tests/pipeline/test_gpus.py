import os
import subprocess
import sys

JOB = """
import os, sys
from shortcut_audit.pipeline.running.gpus import lease_gpu
import logging
logging.basicConfig(level="INFO", format="%(message)s", stream=sys.stdout)
with lease_gpu():
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


def test_each_job_gets_a_device_of_its_own_and_a_killed_one_frees_it(tmp_path):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "2,5", "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jobs, said = [], []
    try:
        for _ in range(3):
            jobs.append(subprocess.Popen([sys.executable, "-c", JOB], env=environment, **pipes))
            said.append(jobs[-1].stdout.readline().strip())
        assert said == ["2", "5", "Waiting for a GPU."]
        jobs[1].kill()
        assert jobs[2].stdout.readline().strip() == "5"
    finally:
        for job in jobs:
            job.kill()
