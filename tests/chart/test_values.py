"""What the chart renders from its values. e2e/test_chart.py installs it."""

import re
import tomllib

import pytest
import yaml

from shim.queues.configmaps import merge_config_maps
from shim.queues.loading import load_queues
from tests.chart.rendering import (
    CHART,
    EVERYTHING,
    IMAGE,
    OFF,
    ON,
    ROOT,
    HelmError,
    alert_rules,
    args_of,
    by_name,
    grants,
    helm,
    pod_spec,
    render,
)
from tests.queues.files import file, queue

SCHEDULER, AGENT = ("Deployment", "shim-scheduler"), ("DaemonSet", "shim-scheduler-agent")
WEBHOOK = ("Deployment", "shim-scheduler-admission")
MANUAL = (ROOT / "docs/troubleshooting.md").read_text()


def test_the_chart_lints_clean_and_has_the_package_s_version():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=IMAGE | EVERYTHING)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {"repository": ""}}, "image.repository is required: build the Dockerfile"),
        ({"image": {"repository": "example.com:5000/shim:1"}}, "repository"),
        ({"schedulerName": "yunikorn"}, "schedulerName"),
        ({"schedulerNames": []}, "schedulerNames"),
        ({"configMaps": ["Not a name"]}, "configMaps"),
        ({"scheduler": {"scoring": "tight"}}, "scoring"),
        ({"agent": {"kubelet": {"config": "/kubelet.yaml"}}}, "config"),  # its folder is the whole host
        ({"admission": ON, "scheduler": OFF}, "admission.enabled needs scheduler.enabled"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(**values)


def test_the_dry_run_role_can_be_had_alone_and_needs_no_image():
    assert list(render(image={}, scheduler=OFF, agent=OFF)) == [("ClusterRole", "shim-scheduler-dry-run")]


def test_no_configuration_is_written_unless_queues_or_settings_are_given():
    assert [name for kind, name in render() if kind == "ConfigMap"] == [
        "shim-scheduler-last-good-queues",
        "shim-scheduler-usage",
    ]


@pytest.mark.parametrize("form", [str, yaml.safe_load])
def test_the_scheduler_reads_queues_and_settings_as_they_were_given(form):
    settings = {"service.policyGroup": "teams", "service.placeholderRunAsUser": 1000660000}
    settings["service.enableConfigHotRefresh"] = False
    objects = render(queues=form(file(queue("a", max={"memory": 64000000000}))), settings=settings)
    written = objects["ConfigMap", "yunikorn-defaults"]
    read = merge_config_maps(written)
    assert (list(read.warnings), read.hot_refresh) == ([], False)
    assert written["data"]["service.placeholderRunAsUser"] == "1000660000"
    assert "root.a" in load_queues(read.queues_text).config.queues
    assert "64000000000" in read.queues_text


@pytest.mark.parametrize(
    ("kubelet", "more"),
    [
        ({}, []),
        ({"config": "/var/lib/kubelet/own/config.json"}, []),
        ({"dir": "/var/lib/kube"}, ["/var/lib/kubelet/device-plugins"]),
        ({"config": "/etc/k/config.json", "configDir": "/etc/k/d"}, ["/etc/k/config.json", "/etc/k/d"]),
    ],
)
def test_the_agent_mounts_only_what_it_reads_and_nothing_writable(kubelet, more):
    agent, root = render(agent={"kubelet": kubelet})[AGENT], kubelet.get("dir", "/var/lib/kubelet")
    hosts = [each["hostPath"]["path"] for each in pod_spec(agent)["volumes"] if "hostPath" in each]
    mounts = pod_spec(agent)["containers"][0]["volumeMounts"]
    assert hosts == ["/dev/null", root, *more, f"{root}/pki/.shim-empty", f"{root}/bootstrap-kubeconfig"]
    covered = [f"{root}/{name}" for name in ("pods", "plugins", "plugins_registry", "pki", "bootstrap-kubeconfig")]
    assert [each["mountPath"] for each in mounts if each["readOnly"]] == [root, *more, *covered]
    assert set(kubelet.values()) <= {arg.partition("=")[2] for arg in args_of(agent)}


def test_a_hidden_file_is_made_by_a_container_that_is_as_confined_as_the_agent_and_exits():
    spec = pod_spec(render()[AGENT])
    (maker,), (agent,) = spec["initContainers"], spec["containers"]
    shared = {key: agent[key] for key in ("image", "imagePullPolicy", "resources", "securityContext")}
    mounts = [{"name": "made-0", "mountPath": "/made-0", "readOnly": True}]
    assert maker == shared | {"name": "make-hidden-files", "args": ["--version"], "volumeMounts": mounts}
    assert "initContainers" not in pod_spec(render(agent={"kubelet": {"hiddenFiles": []}})[AGENT])


GPU_NODES = [{"key": "pool", "operator": "In", "values": ["a", "b"]}, {"key": "spot", "operator": "DoesNotExist"}]
ON_GPU_NODES = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": GPU_NODES}]}
}


@pytest.mark.parametrize(
    ("values", "selectors"),
    [
        ({}, ["kubernetes.io/os=linux"]),
        ({"agent": {"affinity": {"nodeAffinity": ON_GPU_NODES}}}, ["kubernetes.io/os=linux,pool in (a,b),!spot"]),
        ({"agent": OFF}, []),
        ({"agent": OFF, "scheduler": {"requireTopology": True}}, [""]),
        ({"scheduler": {"requireTopology": "pool=gpu"}}, ["pool=gpu"]),
        ({"scheduler": {"requireTopology": False}}, []),
    ],
)
def test_aligned_pods_wait_for_a_report_on_the_agents_nodes(values, selectors):
    flags = [arg.partition("=") for arg in args_of(render(**values)[SCHEDULER])]
    assert [value for name, _, value in flags if name == "--require-topology"] == selectors


def test_openshift_and_gke_get_what_admits_the_agent_and_other_clusters_do_not():
    flags = ("--api-versions=security.openshift.io/v1", "--kube-version=v1.34.1-gke.100")
    objects = by_name(helm("template", "shim-scheduler", CHART, *flags, values=IMAGE))
    constraints, quota = ("SecurityContextConstraints", AGENT[1]), ("ResourceQuota", "shim-scheduler-critical")
    assert objects.keys() - render().keys() == {constraints, quota}
    assert ("security.openshift.io", "securitycontextconstraints", "use", AGENT[1]) in grants(
        objects["ClusterRole", AGENT[1]]
    )
    spec = pod_spec(objects[AGENT])
    assert {kind for volume in spec["volumes"] for kind in volume} - {"name"} <= set(objects[constraints]["volumes"])
    assert spec["priorityClassName"] in objects[quota]["spec"]["scopeSelector"]["matchExpressions"][0]["values"]


def test_aks_is_told_to_leave_the_webhook_configurations_alone():
    hooks = [obj for (kind, _), obj in render(admission=ON).items() if kind.endswith("WebhookConfiguration")]
    assert [each["metadata"]["annotations"]["admissions.enforcer/disabled"] for each in hooks] == ["true", "true"]


def test_values_reach_the_pods():
    objects = render(
        image={"repository": "example.com:5000/shim", "tag": 20270101, "pullSecrets": ["pull"]},
        listenHost="::",
        scheduler={"nodePool": "pool in (a, b)", "extraArgs": ["--open-api"], "affinity": {"nodeAffinity": {}}},
        agent={"seLinuxType": "spc_t", "tolerations": [{"key": "gpu", "operator": "Exists"}]},
        admission=ON,
    )
    scheduler, agent, webhook = (pod_spec(objects[key]) for key in (SCHEDULER, AGENT, WEBHOOK))
    for spec in (scheduler, agent, webhook):
        assert spec["containers"][0]["image"] == "example.com:5000/shim:20270101"
        assert spec["imagePullSecrets"] == [{"name": "pull"}]
    assert {"--listen=[::]:9080", "--node-selector=pool in (a, b)", "--open-api"} <= set(args_of(objects[SCHEDULER]))
    assert "--node-selector=pool in (a, b)" in args_of(objects[WEBHOOK])
    assert (list(scheduler["affinity"]), list(webhook["affinity"])) == (["nodeAffinity"], ["podAntiAffinity"])
    assert agent["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}
    assert agent["tolerations"] == [{"key": "gpu", "operator": "Exists"}]


def test_two_releases_share_no_object_and_even_the_longest_name_fits_a_service():
    first, second = render(**EVERYTHING), render("x" * 53, schedulerNames=["x"], **EVERYTHING)
    assert len(first) == len(second)
    assert not first.keys() & second.keys()
    assert max(len(name) for _, name in second) <= 63


@pytest.mark.parametrize("release", ["2026", "1.2", "4-shim-scheduler", "9" * 53, "9" * 46 + "---x"])
def test_every_release_name_gives_valid_service_names(release):
    services = [name for kind, name in render(release, **EVERYTHING) if kind == "Service"]
    assert len(services) == 3
    assert all(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in services)


def test_the_service_monitor_finds_a_port_of_every_part():
    objects = render(**EVERYTHING)
    monitor = objects["ServiceMonitor", "shim-scheduler-metrics"]["spec"]
    jobs = {
        name
        for (kind, name), obj in objects.items()
        if kind == "Service"
        and monitor["selector"]["matchLabels"].items() <= obj["metadata"]["labels"].items()
        and monitor["endpoints"][0]["port"] in [port["name"] for port in obj["spec"]["ports"]]
    }
    asked = {job for rule in alert_rules(objects) for job in re.findall(r'job="(.*?)"', rule["expr"])}
    assert jobs == asked == {name for _, name in (SCHEDULER, AGENT, WEBHOOK)}


def test_a_part_that_is_off_has_no_alerts_and_the_manual_explains_every_alert():
    names = {rule["alert"] for rule in alert_rules(render(**EVERYTHING))}
    assert names == set(re.findall(r"^\| `(Shim\w+)`", MANUAL, re.MULTILINE))
    alone = {rule["alert"] for rule in alert_rules(render(alerts={**ON, "labels": {"release": "x"}}, agent=OFF))}
    assert alone == {name for name in names if name.startswith("ShimScheduler")}


def admits(objects, workload, port, namespace):
    """Whether the rendered policies let a pod of the namespace reach the port."""
    labels = objects[workload]["spec"]["template"]["metadata"]["labels"].items()
    policies = [obj["spec"] for (kind, _), obj in objects.items() if kind == "NetworkPolicy"]
    selecting = [each for each in policies if each["podSelector"]["matchLabels"].items() <= labels]

    def selects(peer):
        (term,) = peer["namespaceSelector"]["matchExpressions"]
        assert (len(peer), term["key"], term["operator"]) == (1, "kubernetes.io/metadata.name", "In")
        return namespace in term["values"]

    return not selecting or any(
        {"port": port} in rule["ports"] and ("from" not in rule or any(map(selects, rule["from"])))
        for policy in selecting
        for rule in policy["ingress"]
    )


@pytest.mark.parametrize(
    ("values", "admitted"),
    [
        ({}, ["shim-system"]),
        ({"networkPolicy": None}, ["shim-system"]),
        ({"networkPolicy": {"allowedNamespaces": ["monitoring"]}}, ["shim-system", "monitoring"]),
        ({"networkPolicy": OFF}, ["shim-system", "monitoring", "tenant"]),
    ],
)
def test_only_the_release_s_and_the_scraper_s_namespaces_reach_the_metrics(values, admitted):
    objects = render(admission=ON, **values)
    for workload, port in ((SCHEDULER, 9080), (AGENT, 9081), (WEBHOOK, 9082)):
        assert {"name": "http", "containerPort": port} in pod_spec(objects[workload])["containers"][0]["ports"]
        reach = [each for each in ("shim-system", "monitoring", "tenant") if admits(objects, workload, port, each)]
        assert reach == admitted
    assert admits(objects, WEBHOOK, 9443, "wherever the API server is")


def test_no_mesh_injects_a_sidecar():
    objects = render(admission=ON, scheduler={"podAnnotations": {"team": "ops"}})
    for workload in (AGENT, WEBHOOK, SCHEDULER):
        metadata = objects[workload]["spec"]["template"]["metadata"]
        assert metadata["labels"]["sidecar.istio.io/inject"] == "false"
        assert metadata["annotations"]["linkerd.io/inject"] == "disabled"
    assert metadata["annotations"]["team"] == "ops"


def test_users_are_believed_only_with_the_webhook():
    assert "--trust-user-info" not in args_of(render()[SCHEDULER])
    assert "--trust-user-info" in args_of(render(admission=ON)[SCHEDULER])


def test_the_webhook_gets_what_its_page_says_that_it_needs():
    page = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/admission.md").read_text(), re.DOTALL)[1]
    objects = render(admission=ON)
    for key, needed in by_name(page).items():
        assert objects[key] | {"metadata": None} == needed | {"metadata": None}


@pytest.mark.parametrize(("levels", "flags"), [(None, []), ([], [""]), (["a.io/block", "rack"], ["a.io/block,rack"])])
def test_topology_levels_reach_the_scheduler(levels, flags):
    args = args_of(render(scheduler={"topologyLevels": levels})[SCHEDULER])
    assert [each.partition("=")[2] for each in args if each.startswith("--topology-levels=")] == flags
