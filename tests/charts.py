"""Renders the Helm chart, and reads what it makes."""

import base64
import subprocess

import yaml

from programs import PROJECT, program

CHART = PROJECT / "k8s/wat"
VALUES = sorted((PROJECT / "k8s/values").glob("*.yaml"))
TRIAL = PROJECT / "k8s/values/cpu-trial.yaml"


def helm_template(*files, **values):
    command = [program("helm"), "template", "wat", CHART, *(f"--values={file}" for file in (*files, "-"))]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(*files, **values):
    result = helm_template(*files, **values)
    assert result.returncode == 0, result.stderr
    return [document for document in yaml.safe_load_all(result.stdout) if document]


def of_kind(objects, kind):
    return [found for found in objects if found["kind"] == kind]


def pod_templates(part):
    """At any depth, since the API server does not look inside a custom resource."""
    if isinstance(part, dict):
        if "containers" in part.get("spec", ()):
            yield part
        part = list(part.values())
    for child in part if isinstance(part, list) else ():
        yield from pod_templates(child)


def secrets_in(objects):
    return {
        secret["metadata"]["name"]: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        for secret in of_kind(objects, "Secret")
    }


def environment_of(template, secrets):
    """As a kubelet would give it to the pod's container."""

    def value(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return secrets[reference["name"]][reference["key"]]
        return variable["value"].replace("$$", "$")

    return {variable["name"]: value(variable) for variable in template["spec"]["containers"][0]["env"]}
