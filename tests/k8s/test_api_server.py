"""The chart on a real kube-apiserver, with the operators' own definitions, at the restricted Pod Security level."""

import gzip
import json
import secrets
import subprocess

import pytest
import trustme
import yaml

from charts import CHART, TRIAL, VALUES, of_kind, pod_templates, render, secrets_in
from programs import eventually, program, run
from wat_services.sandbox.programs import Program, free_port

pytestmark = pytest.mark.k8s


def any_shape(group, kind):
    """For the Prometheus operator's kinds."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def call(shared, tmp_path_factory):
    """Runs kubectl or helm against it."""
    folder, token, (store, peer, port) = (
        tmp_path_factory.mktemp("k8s"),
        secrets.token_hex(),
        (free_port() for _ in "abc"),
    )
    trustme.CA().private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters")
    etcd = [f"--{flag}-client-urls=http://127.0.0.1:{store}" for flag in ("listen", "advertise")]
    etcd += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    flags = f"""--etcd-servers=http://127.0.0.1:{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --secure-port={port} --cert-dir=. --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-account-issuer=test --service-account-key-file=key.pem
        --service-account-signing-key-file=key.pem --service-cluster-ip-range=10.0.0.0/24
        --disable-admission-plugins=ServiceAccount"""
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "config").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **config}))

    def call(tool, *arguments, **options):
        return run(program(tool), *arguments, env={"KUBECONFIG": folder / "config", "HOME": folder}, **options)

    with (
        Program([program("etcd"), *etcd], store, folder / "etcd.log"),
        Program([program("kube-apiserver"), *flags.split()], port, folder / "apiserver.log"),
    ):
        ready = [
            program("kubectl"),
            f"--kubeconfig={folder / 'config'}",
            f"--cache-dir={folder}",
            "get",
            "--raw=/readyz",
        ]
        eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0, 120)
        definitions = [gzip.decompress(file.read_bytes()).decode() for file in shared.glob("reference/crds/*.gz")]
        definitions += [
            json.dumps(any_shape("monitoring.coreos.com", kind)) for kind in ("PodMonitor", "PrometheusRule")
        ]
        call("kubectl", "apply", "--server-side", "--filename=-", input="\n---\n".join(definitions))
        call("kubectl", "wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
        yield call


def restricted_namespace(call, name):
    call("kubectl", "create", "namespace", name)
    call("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    return f"--namespace={name}"


@pytest.mark.parametrize("file", VALUES, ids=lambda file: file.stem)
def test_it_installs_and_every_pod_would_be_admitted(call, file):
    namespace = restricted_namespace(call, file.stem)
    job = {"dataClaim": "data", "jobs": {"learn": {"command": ["wat", "train", "lora"], "gpu": True, "workers": 2}}}
    objects = render(file, **job)
    strictly = ["kubectl", "apply", namespace, "--dry-run=server", "--validate=strict", "--filename=-"]
    call(*strictly, input=yaml.safe_dump_all(objects))
    call("helm", "install", "wat", CHART, namespace, f"--values={file}", "--values=-", input=yaml.safe_dump(job))

    for workload in of_kind(objects, "StatefulSet"):  # Its controller would add these.
        claims = workload["spec"]["volumeClaimTemplates"]
        workload["spec"]["template"]["spec"]["volumes"] = [claim["metadata"] | {"emptyDir": {}} for claim in claims]
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": pod["metadata"] | {"name": f"pod-{number}"},
            "spec": pod["spec"],
        }
        for number, pod in enumerate(pod_templates(objects))
    ]
    assert call(*strictly, input=yaml.safe_dump_all(pods)).count("created") == len(pods) >= 7
    del pods[0]["spec"]["securityContext"]
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        call(*strictly, input=yaml.safe_dump(pods[0]))


def test_secrets_are_random_and_outlive_an_upgrade_and_a_reinstall(call):
    namespace = restricted_namespace(call, "upgraded")

    def after(*command):
        call("helm", *command, namespace)
        listed = call("kubectl", "get", "secrets", namespace, "--selector=wat.video/release=wat", "--output=json")
        return secrets_in(json.loads(listed)["items"])

    release = ["wat", CHART, f"--values={TRIAL}"]
    first = after("install", *release)
    assert first.keys() == {"wat-admin", "wat-tls", "wat-minio"}
    assert all(first[name] != other for name, other in secrets_in(render(TRIAL)).items())
    assert after("upgrade", *release, "--set=keepers.replicas=3") == first
    assert "num_replicas: 3" in call("kubectl", "get", "rayservice", "wat", namespace, "--output=jsonpath={.spec}")
    assert after("uninstall", "wat") == after("install", *release) == first
