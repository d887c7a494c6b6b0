"""No Docker engine is needed: the Dockerfile's own install step runs in a new environment."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from programs import PROJECT, WAT, program, run
from wat_pipeline.settings import load_settings

pytestmark = pytest.mark.k8s


@pytest.mark.install
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_dockerfile_installs_all_that_the_chart_runs(tmp_path, target):
    text, uv = (PROJECT / "k8s/Dockerfile").read_text().replace("\\\n", ""), WAT.with_name("uv")
    (context := tmp_path / "context").mkdir()
    for *sources, _ in map(str.split, re.findall(r"^COPY (.*)", text, re.MULTILINE)):
        for source in sources:
            assert f"!{source}\n" in (PROJECT / "k8s/Dockerfile.dockerignore").read_text()
            (shutil.copytree if (PROJECT / source).is_dir() else shutil.copy)(PROJECT / source, context / source)
    (step,) = re.findall(r"^RUN (.*)", text.partition(f"AS {target}\n")[2].partition("FROM")[0], re.MULTILINE)
    run(uv, "venv", "--python", sys.executable, environment := tmp_path / "environment")
    path = os.pathsep.join([str(uv.parent), os.environ["PATH"]])
    run("sh", "-c", step, cwd=context, env=os.environ | {"VIRTUAL_ENV": str(environment), "PATH": path})
    shutil.rmtree(context)
    script = """if True:
        import numpy as np, wat_services.fleet.application, wat_services.fleet.keeping.node, wat_training.job
        from wat_pipeline.retrieval.index import FrameIndex
        vectors = np.random.default_rng(0).normal(0, 1 / 8, (30_000, 64)).astype(np.float16)
        index = FrameIndex(gpu=True)
        index.add("door", np.arange(len(vectors)), np.zeros((len(vectors), 2)), vectors)
        print(index.search(vectors[7].astype(np.float32), 1, None, (0, 0))[0][1])"""
    assert run(environment / "bin/python", "-c", script, cwd=tmp_path) == "7\n"
    assert ("faiss-gpu" in run(uv, "pip", "list", "--python", environment)) == (target == "cuda")
    shutil.rmtree(environment)


def test_the_compose_file_needs_passwords_and_publishes_only_to_loopback():
    command = [program("docker-compose"), "--file", PROJECT / "k8s/compose.yaml", "config", "--format=json"]
    assert "required variable" in subprocess.run(command, env={}, capture_output=True, text=True).stderr
    services = json.loads(run(*command, env={"WAT_TOKEN": "t" * 32, "S3_PASSWORD": "p" * 32}))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    variables = services["wat"]["environment"]
    assert load_settings(**{name.removeprefix("WAT_").lower(): value for name, value in variables.items()}).admin_token
