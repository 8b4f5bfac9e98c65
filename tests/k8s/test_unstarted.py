"""Why a pod does not run. The scheduler and kubelet are real; the operators' objects are written here."""

import contextlib
import datetime
import json
import shutil

import pytest

from harness import ROOT, pod, wait_until

RESOURCE = "nvidia.com/roce_hca_0"
KINDS = [("sriovnetwork.openshift.io", "v1", "SriovNetworkNodeState", "sriovnetworknodestates", "Namespaced"),
         ("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition", "network-attachment-definitions",
          "Namespaced"),
         ("mellanox.com", "v1alpha1", "NicClusterPolicy", "nicclusterpolicies", "Cluster")]


@contextlib.contextmanager
def created(k8s_lab, *objects):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    k8s_lab.kubectl("apply", "-f", "-", stdin=items)
    try:
        yield
    finally:
        k8s_lab.kubectl("delete", "-f", "-", stdin=items)


@contextlib.contextmanager
def operators(k8s_lab):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definitions = [{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                    "metadata": {"name": f"{plural}.{group}"},
                    "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
                             "versions": [{"name": version, "served": True, "storage": True,
                                           "schema": schema}]}}
                   for group, version, kind, plural, scope in KINDS]
    with created(k8s_lab, *definitions):
        k8s_lab.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield


def await_pods(k8s_lab, namespace, text, count=1):
    listing = ("-n", namespace, "get", "pods", "-o", "json")
    wait_until(lambda: k8s_lab.kubectl(*listing).stdout.count(text) >= count, f"{text} {count} times")


def account_of(k8s_lab, namespace, tmp_path):
    """Flags with which railcheck has the rights of deploy/rbac.yaml."""
    k8s_lab.kubectl("-n", namespace, "apply", "-f", ROOT / "deploy" / "rbac.yaml")
    return [*k8s_lab.as_account(namespace, tmp_path / "kubeconfig"), "-n", namespace]


@contextlib.contextmanager
def diagnosis_allowed(k8s_lab, namespace):
    text = (ROOT / "deploy" / "rbac-diagnose.yaml").read_text()
    text = text.replace("namespace: llm", f"namespace: {namespace}")
    k8s_lab.kubectl("-n", namespace, "apply", "-f", "-", stdin=text)
    try:
        yield
    finally:
        k8s_lab.kubectl("-n", namespace, "delete", "-f", "-", stdin=text)


def test_a_crash_looping_pod_gets_its_cause(k8s_lab, tmp_path):
    binary = shutil.copy(k8s_lab.railcheck.path, k8s_lab.folder / "crash-gate")
    gated = pod("gated", env={"NCCL_IB_DISABLE": "1"},
                container={"command": ["/opt/railcheck", "check", "--for", "nccl", "--", "/pause"],
                           "volumeMounts": [{"name": "gate", "mountPath": "/opt/railcheck"}]},
                volumes=[{"name": "gate", "hostPath": {"path": str(binary), "type": "File"}}])
    crashing = pod("crashing", """
        echo "crashing:7:9 [0] NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"
        echo "the engine did not start, HF_TOKEN=hf_Zx81secret" >/dev/termination-log; exit 1""")
    odd = pod("odd", "echo starting; echo no model is mounted; exit 3")
    with k8s_lab.namespace(pod("fine"), gated, crashing, odd, wait=None) as namespace:
        await_pods(k8s_lab, namespace, '"exitCode"', 6)

        def check(*flags):
            """A pod runs for a moment between two crashes, and then only warns."""
            def attempt():
                result = k8s_lab.railcheck.json("check", *flags)
                failed = {finding["target"] for finding in result.findings(status="fail")}
                return failed == {"gated", "crashing", "odd"} and result.expect(1)
            return wait_until(attempt, "the three failures")

        result = check("-n", namespace)
        cause = result.finding("log.", "fail", target="crashing")
        assert "ibv_reg_mr" in cause["consequence"] and cause["check"] != "log.crash"
        assert "exit code 1" in cause["consequence"] and "the engine did not start" in cause["consequence"]
        assert "hf_Zx81secret" not in result.stdout
        assert result.finding("pod.start", target="odd")["summary"].endswith('after "no model is mounted"')
        refusals = [each["summary"] for each in result.findings(status="fail", target="gated")]
        assert len([summary for summary in refusals if "NCCL_IB_DISABLE=1" in summary]) == 1

        # Without the right to read logs, the gate's reason is still in the termination message.
        flags = account_of(k8s_lab, namespace, tmp_path)
        denied = check(*flags)
        assert [each["summary"] for each in denied.findings(status="fail", target="gated")] == refusals
        assert "rbac-diagnose.yaml" in denied.finding("pod.start", "unknown", target="crashing")["fix"]
        with diagnosis_allowed(k8s_lab, namespace):
            assert check(*flags).finding(cause["check"], "fail", target="crashing")


def test_a_pod_that_runs_again_after_a_crash_is_no_pass_and_no_failure(k8s_lab):
    script = "[ ! -e /state/ran ] || exec /pause; : >/state/ran; echo 'RuntimeError: the engine died'; exit 1"
    once = pod("once", script, container={"volumeMounts": [{"name": "state", "mountPath": "/state"}]},
               volumes=[{"name": "state", "emptyDir": {}}])
    with k8s_lab.namespace(once, wait=None) as namespace:
        await_pods(k8s_lab, namespace, '"restartCount": 1')
        result = k8s_lab.railcheck.json("check", "-n", namespace).expect(0)
    (crash,) = [each for each in result.problems if "It runs again" in each["consequence"]]
    assert "the engine died" in crash["observed"]


def group_member(name, script=None, **fields):
    """A pod of a LeaderWorkerSet's group 0, as its controller marks it."""
    key = "leaderworkerset.sigs.k8s.io/"
    member = pod(name, script, labels={key + "name": "wide", key + "group-index": "0"}, **fields)
    member["metadata"]["annotations"] = {key + "size": "2"}
    return member


def event_of_set(namespace, reason, minutes_ago, group=0, count=1):
    time = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=minutes_ago)
    return {"apiVersion": "v1", "kind": "Event", "type": "Normal", "reason": reason, "count": count,
            "metadata": {"name": f"wide.{minutes_ago}", "namespace": namespace},
            "involvedObject": {"kind": "LeaderWorkerSet", "name": "wide", "namespace": namespace},
            "lastTimestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "message": f"Worker pod wide-{group}-1 failed, deleted leader pod wide-{group} to recreate "
                       f"group {group}"}


def test_a_group_that_its_set_has_recreated_is_no_clean_pass(k8s_lab):
    with k8s_lab.namespace(group_member("wide-0"), group_member("wide-0-1")) as namespace:
        def warnings(*events):
            with created(k8s_lab, *(event_of_set(namespace, *each) for each in events)):
                result = k8s_lab.railcheck.json("check", "-n", namespace, "lws/wide").expect(0)
            return [each["summary"] for each in result.findings("pod.start")]

        assert warnings(("CreatingRevision", 30), ("RecreateGroup", 20), ("RecreateGroup", 2, 0, 3)) == [
            "the LeaderWorkerSet wide has recreated this pod's group 4 times"]
        assert not warnings(("RecreateGroup", 20))
        assert not warnings(("RecreateGroup", 2, 10))
        assert not warnings(("RecreateGroup", 3), ("CreatingRevision", 2))


def test_a_group_that_lacks_a_pod_is_not_verified(k8s_lab):
    with k8s_lab.namespace(group_member("wide-0")) as namespace:
        result = k8s_lab.railcheck.json("check", "-n", namespace, "lws/wide").expect(3)
        assert "does not exist" in result.finding("target.reach", target="wide-0-1")["summary"]
        k8s_lab.railcheck("check", "-n", namespace, "--pod", "wide-0").expect(0)


def test_the_crash_for_which_a_set_deletes_a_pod_is_explained(k8s_lab):
    script = """[ ! -e /state/ran ] || exec sleep 300; : >/state/ran
                echo "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"; exit 1"""
    state = {"container": {"volumeMounts": [{"name": "state", "mountPath": "/state"}]},
             "volumes": [{"name": "state", "emptyDir": {}}]}
    pods = [group_member("wide-0", "exec sleep 300"), group_member("wide-0-1", script, **state)]
    with k8s_lab.namespace(*pods, wait=None) as namespace:
        await_pods(k8s_lab, namespace, '"restartCount": 1')
        # As process 1, sleep ignores SIGTERM.
        k8s_lab.kubectl("-n", namespace, "delete", "pods", "--all", "--grace-period=60", "--wait=false")
        result = k8s_lab.railcheck.json("check", "-n", namespace, "lws/wide").expect(1)
        k8s_lab.kubectl("-n", namespace, "delete", "pods", "--all", "--grace-period=1")
    assert [(each["target"], each["check"]) for each in result.findings(status="fail")] == [
        ("wide-0-1", "log.pinned-memory")]


def test_a_pod_that_waits_for_a_failed_sriov_node(k8s_lab, tmp_path):
    waiting = pod("decode-0", container={"resources": {"limits": {RESOURCE: 1}}})
    with k8s_lab.namespace(waiting, wait=None) as namespace:
        await_pods(k8s_lab, namespace, "Insufficient")
        bare = k8s_lab.railcheck.json("check", "-n", namespace).expect(1)
        assert "no device plug-in offers it" in bare.finding("pod.rdma-resource", "fail")["summary"]
        assert [each["summary"] for each in bare.findings("pod.rdma-resource", "unknown")] == [
            f"{what}: the cluster has no such resource kind"
            for what in ("the SR-IOV node states", "the NIC cluster policy")]

        state = {"apiVersion": "sriovnetwork.openshift.io/v1", "kind": "SriovNetworkNodeState",
                 "metadata": {"name": k8s_lab.node},
                 "spec": {"interfaces": [{"pciAddress": "0000:19:00.0", "name": "rail0", "numVfs": 8,
                                          "vfGroups": [{"resourceName": "roce_hca_0", "isRdma": True}]}]},
                 "status": {"syncStatus": "Failed", "lastSyncError": "cannot allocate memory"}}
        with operators(k8s_lab):
            k8s_lab.apply("default", state)
            found = k8s_lab.railcheck.json("check", "-n", namespace).expect(1)
            (cause,) = found.problems
            assert cause["summary"].endswith(f"on {k8s_lab.node}, because the SR-IOV operator has failed")
            assert "cannot allocate memory" in cause["consequence"] and not found.findings("pod.", "unknown")

            flags = account_of(k8s_lab, namespace, tmp_path)
            denied = k8s_lab.railcheck("check", *flags).expect(1).stdout
            assert "may not read that. To see it: grant the rights of deploy/rbac-diagnose.yaml" in " ".join(
                denied.split())
            k8s_lab.kubectl("-n", namespace, "annotate", "pod/decode-0", "k8s.v1.cni.cncf.io/networks=rail-0")
            with diagnosis_allowed(k8s_lab, namespace):
                allowed = k8s_lab.railcheck.json("check", *flags).expect(1)
            assert allowed.finding("pod.rdma-resource") == cause
            assert allowed.finding("pod.network")["summary"].endswith(f"{namespace}/rail-0 does not exist")


def test_a_pod_that_waits_for_something_else_is_not_blamed_on_rdma(k8s_lab):
    limits = {"rdma/ib": 1, "nvidia.com/gpu": 8}
    with k8s_lab.namespace(pod("a", container={"resources": {"limits": limits}}), wait=None) as namespace:
        await_pods(k8s_lab, namespace, "Insufficient")
        result = k8s_lab.railcheck.json("check", "-n", namespace).expect(3)
    assert [(each["check"], each["status"]) for each in result.problems] == [("pod.scheduling", "warn")]


@pytest.fixture
def driver(k8s_lab):
    """Two RDMA devices and one other, which no kubelet plug-in prepares."""
    common = {"apiVersion": "resource.k8s.io/v1"}
    devices = [{"name": f"nic{i}", "attributes": {"rdma": {"bool": i < 2}}} for i in range(3)]
    classes = [{**common, "kind": "DeviceClass", "metadata": {"name": name},
                "spec": {"selectors": [{"cel": {"expression": expression}}]}}
               for name, expression in [
                   ("rdma", 'device.driver == "dra.net" && device.attributes["dra.net"].rdma == true'),
                   ("idle", "device.driver == 'idle.example.com'")]]
    published = {**common, "kind": "ResourceSlice", "metadata": {"name": "nics"},
                 "spec": {"driver": "dra.net", "nodeName": k8s_lab.node, "devices": devices,
                          "pool": {"name": k8s_lab.node, "generation": 1, "resourceSliceCount": 1}}}
    with created(k8s_lab, *classes, published):
        yield


def test_each_claim_that_cannot_be_met_says_why(k8s_lab, driver, tmp_path):
    def claiming(name, device_class=None, count=1, **more):
        template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate",
                    "metadata": {"name": name}, "spec": {"spec": {"devices": {**more, "requests": [
                        {"name": "nic", "exactly": {"deviceClassName": device_class, "count": count}}]}}}}
        user = pod(name, resourceClaims=[{"name": "nic", "resourceClaimTemplateName": name}])
        return [template, user] if device_class else [user]

    root = "resource.kubernetes.io/pcieRoot"
    objects = [*claiming("untemplated"), *claiming("classless", "rmda"), *claiming("driverless", "idle"),
               *claiming("greedy", "rdma", 3),
               *claiming("picky", "rdma", constraints=[{"matchAttribute": root}])]
    with k8s_lab.namespace(*objects, wait=None) as namespace, diagnosis_allowed(k8s_lab, namespace):
        await_pods(k8s_lab, namespace, '"resourceClaimName"', 4)
        await_pods(k8s_lab, namespace, '"reason": "Unschedulable"', 4)
        result = k8s_lab.railcheck.json("check", *account_of(k8s_lab, namespace, tmp_path)).expect(1)
    assert {each["target"]: each["summary"].split(": ")[1] for each in result.problems} == {
        "untemplated": "its ResourceClaimTemplate untemplated does not exist",
        "classless": "the device class rmda does not exist",
        "driverless": "the driver idle.example.com publishes no device",
        "greedy": "it claims 3 RDMA devices of rdma, and no node has more than 2",
        "picky": f"no device of dra.net has the attribute {root}"}
    assert len(result.problems) == 5
