"""The command line as a user runs it, with the default models."""

import json
import shutil
import sys

import pytest

from programs import PROJECT, WAT, run

pytestmark = pytest.mark.models


def test_a_question_about_real_footage(shared):
    question = "What was the man in the light grey shirt wearing on his legs?"
    result = run(WAT, "ask", shared / "footage/clips/room_table.mp4", question, "--json")
    answer = json.loads(result)
    assert answer["evidence"]
    assert all(123 <= frame["time"] <= 136 for frame in answer["evidence"])
    assert any(word in answer["text"].lower() for word in ("jeans", "pants", "trousers"))


@pytest.mark.install
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout_answers(colours, tmp_path, origin):
    uv, environment = WAT.with_name("uv"), tmp_path / "environment"
    if origin == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, PROJECT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (PROJECT / ".git").exists():
        requirement = f"git+{PROJECT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    run(uv, "venv", "--python", sys.executable, environment)
    run(uv, "pip", "install", "--python", environment, "-c", PROJECT / "constraints.txt", requirement)
    options = [word for colour in ("Red", "Green", "Blue") for word in ("--option", colour)]
    question = ["ask", colours, "What colour is the picture now?", "--at", "1", *options]
    assert run(environment / "bin/wat", *question, cwd=tmp_path) == "Red\nEvidence: 0:00\n"
    shutil.rmtree(environment)
