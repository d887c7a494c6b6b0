"""What the chart renders, with no cluster."""

import json
import re
import shlex

import promql_parser
import pytest
import yaml
from packaging.version import Version
from ray import __version__ as ray_version
from ray.serve.schema import ServeDeploySchema

from charts import CHART, TRIAL, VALUES, helm_template, of_kind, pod_templates, render
from wat_pipeline.settings import Settings, load_settings

pytestmark = pytest.mark.k8s

JOB = {"dataClaim": "data", "jobs": {"learn": {"command": ["wat", "train", "retriever"]}}}


def serve_config(objects):
    return yaml.safe_load(of_kind(objects, "RayService")[0]["spec"]["serveConfigV2"])


@pytest.mark.parametrize("file", VALUES, ids=lambda file: file.stem)
def test_what_an_api_server_cannot_check(file):
    objects = render(file, **JOB)
    ServeDeploySchema.model_validate(config := serve_config(objects))
    load_settings(**config["applications"][0]["args"])
    (service,), (job,) = of_kind(objects, "RayService"), of_kind(objects, "RayJob")
    for cluster in (service["spec"]["rayClusterConfig"], job["spec"]["rayClusterSpec"]):
        assert (Version(cluster["rayVersion"]), cluster["authOptions"]) == (Version(ray_version), {"mode": "token"})
    for template in pod_templates(objects):
        assert template["metadata"]["labels"]["wat.video/release"] == "wat"  # Or no network policy would close it.
        (container,) = template["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        for variable in container["env"]:
            assert "valueFrom" in variable or not re.search("PASSWORD|TOKEN|_KEY", variable["name"])
            assert (
                variable["name"].removeprefix("WAT_").lower() in Settings.model_fields or variable["name"][:4] != "WAT_"
            )


def test_only_the_gateways_port_is_open_to_all():
    policies = of_kind(render(VALUES[1]), "NetworkPolicy")
    open_rules = [
        (p["metadata"]["name"], rule) for p in policies for rule in p["spec"].get("ingress", ()) if "from" not in rule
    ]
    assert open_rules == [("wat-gateway", {"ports": [{"port": 7350}]})]


def test_the_schema_knows_only_real_settings():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"]["settings"]["properties"].keys() <= Settings.model_fields.keys()


def test_scaling_leaves_the_pods_and_the_arguments_alone():
    before, after = (
        render(TRIAL),
        render(TRIAL, keepers={"replicas": 3}, encoders={"replicas": 2}, reasoners={"maxReplicas": 4}),
    )
    assert list(pod_templates(before)) == list(pod_templates(after))
    (one,), (other,) = (serve_config(objects)["applications"] for objects in (before, after))
    assert one["args"] == other["args"]
    assert one["deployments"] != other["deployments"]


def test_a_keeper_can_have_a_gpu():
    config = serve_config(
        render(
            VALUES[2], keepers={"gpus": 0.1}, workers={"gpu": {"maxPods": 2}}, settings={"disk_budget": 2_000_000_000}
        )
    )
    settings = load_settings(**config["applications"][0]["args"])
    assert (settings.keeper_gpus, settings.disk_budget) == (0.1, 2e9)


def test_a_secret_url_stays_out_of_the_manifest():
    (pod,) = pod_templates(of_kind(render(TRIAL, cameras=[{"name": "door", "urlSecret": "door"}]), "Deployment"))
    (container,) = pod["spec"]["containers"]
    assert (container["command"][-1], container["env"][0]["name"]) == ("door=$(CAMERA_URL)", "CAMERA_URL")


def test_users_text_stays_text():
    name, words = 'Tür "1": $(WAT_KAFKA_PASSWORD) #', ["wat", "it's; $(id)", "a b", 3]
    cameras = [{"name": name, "url": "rtsp://door.example/a?b=$(c)"}]
    objects = render(TRIAL, cameras=cameras, dataClaim="data", jobs={"odd": {"command": words}})
    (container,) = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert container["command"][-1] == f"{name}=rtsp://door.example/a?b=$(c)".replace("$", "$$")
    assert shlex.split(of_kind(objects, "RayJob")[0]["spec"]["entrypoint"]) == list(map(str, words))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"trial": {"enabled": False}}, "kafka.brokers"),
        ({"trial": {"enabled": False}, "kafka": {"brokers": "kafka:9093"}}, "s3.url"),
        ({"keepers": {"replicas": 0}}, "keepers/replicas"),
        ({"keepers": {"replicas": 5}}, "keepers.replicas"),
        ({"keepers": {"gpus": 0.5}}, "keepers.gpus"),
        ({"keeper": {}}, "keeper"),
        ({"encoders": {"gpus": 0.5}}, "encoders.gpus"),
        ({"reasoners": {"gpus": "half"}}, "reasoners/gpus"),
        ({"modelCpus": 3}, "modelCpus"),
        ({"workers": {"cpu": {"memory": "8GB"}}}, "workers/cpu/memory"),
        ({"workers": {"cpu": {"minPods": 11}}}, "workers.cpu.minPods"),
        ({"settings": {"max_ages": "1d"}}, "max_ages"),
        ({"settings": {"s3_secret_key": "secret"}}, "s3_secret_key"),
        ({"settings": {"max_age": 30}}, "settings/max_age"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"cameras": [{"name": "door", "url": "rtsp://me:hunter2@door.example"}]}, "cameras"),
        ({"cameras": [{"name": "door", "url": "rtsp://door.example"}] * 2}, "cameras"),
        ({"cameras": [{"name": "door", "url": "http://door.example/?password=hunter2"}]}, "urlSecret"),
        ({"cameras": [{"name": "door", "url": "door.example/hunter2"}]}, "cameras"),
        ({"kafka": {"brokers": "kafka:9093"}}, "trial.enabled"),
        ({"encoders": {"maxReplicas": 10}}, "workers.cpu.maxPods"),
        ({"jobs": {"learn": {"command": ["wat"]}}}, "dataClaim"),
    ],
)
def test_a_wrong_value_is_named(values, named):
    result = helm_template(TRIAL, **values)
    assert result.returncode == 1
    assert named in result.stderr
    assert "hunter2" not in result.stderr


def test_the_alerts_and_the_dashboard_are_valid_promql():
    objects = render(TRIAL, monitoring={"enabled": True})
    rules = of_kind(objects, "PrometheusRule")[0]["spec"]
    panels = json.loads(of_kind(objects, "ConfigMap")[0]["data"]["wat.json"])["panels"]
    queries = [each["expr"] for each in (*rules["groups"][0]["rules"], *(t for p in panels for t in p["targets"]))]
    assert len(list(map(promql_parser.parse, queries))) >= 10
