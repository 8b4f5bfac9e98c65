"""`inject`. PyYAML says what its output means."""

import copy
import difflib
import json

import pytest
import yaml

from harness import ROOT

EXAMPLE = (ROOT / "examples" / "prefill-decode.yaml").read_text()
GATE = ["/railcheck/railcheck", "check", "--"]
SERVER = {"name": "main", "image": "i", "command": ["vllm", "serve", "m"]}
TEMPLATE = {"spec": {"containers": [{"name": "proxy", "command": ["proxy"]}, SERVER]}}
GROUP = {"leaderWorkerTemplate": {"size": 2, "leaderTemplate": TEMPLATE, "workerTemplate": TEMPLATE}}
SPECS = {"Pod": TEMPLATE["spec"], "Deployment": {"template": TEMPLATE}, "StatefulSet": {"template": TEMPLATE},
         "Job": {"template": TEMPLATE}, "LeaderWorkerSet": GROUP,
         "DisaggregatedSet": {"roles": [{"name": "prefill", "spec": GROUP}]}}
LAYOUTS = {"block": lambda one: yaml.safe_dump(json.loads(json.dumps(one))), "anchors": yaml.safe_dump,
           "flow": lambda one: yaml.safe_dump(one, default_flow_style=True), "JSON": json.dumps}


def pod_specs(value):
    if isinstance(value, dict) and "containers" in value:
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [spec for part in inner for spec in pod_specs(part)]


def without_gate(documents):
    """Asserts that each pod is gated, and takes the gate out again."""
    documents = json.loads(json.dumps(documents))
    for spec in pod_specs(documents):
        server = spec["containers"][-1]
        assert server["command"][:3] == GATE
        del server["command"][:3]
        for owner, key in ((spec, "initContainers"), (spec, "volumes"), (server, "volumeMounts")):
            assert owner[key].pop(0)["name"] == "railcheck"
            if not owner[key]:
                del owner[key]
    return documents


def inject(railcheck, text, *flags):
    return railcheck("inject", "-", *flags, stdin=text)


def pod_with(**server):
    return yaml.safe_dump({"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [server]}})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", SPECS)
def test_it_gates_every_template_once(railcheck, kind, layout):
    workload = {"kind": kind, "metadata": {"name": "w"}, "spec": SPECS[kind]}
    gated = inject(railcheck, LAYOUTS[layout](workload)).expect(0)
    assert without_gate((json.loads if layout == "JSON" else yaml.safe_load)(gated.stdout)) == workload
    assert gated.stderr.count(f"gated {kind}/w") == len(pod_specs(workload))
    again = inject(railcheck, gated.stdout).expect(0)
    assert again.stdout == gated.stdout and "gated already" in again.stderr


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_comments_and_all_else_stay(railcheck, tmp_path, line_end):
    text = "# Größe: 大\n" + EXAMPLE + "---\nkind: Secret\nstringData: {token:   hunter2}  # kept\n"
    (tmp_path / "in.yaml").write_bytes(text.replace("\n", line_end).encode())
    done = railcheck("inject", tmp_path / "in.yaml", "-o", tmp_path / "out.yaml").expect(0)
    gated = (tmp_path / "out.yaml").read_bytes().decode()
    assert done.stdout == "" and "hunter2" not in done.stderr
    assert without_gate(list(yaml.safe_load_all(gated))) == list(yaml.safe_load_all(text))
    lost = [line for line in difflib.ndiff(text.split("\n"), gated.split(line_end)) if line.startswith("-")]
    assert lost == ["-           command: [vllm, serve, example/model]"]
    assert railcheck.json("check", "--manifest", tmp_path / "out.yaml").findings("manifest.gpus", "pass")


@pytest.mark.parametrize("empty", ["", " null", " []", "  # none"])
def test_empty_lists_are_filled(railcheck, empty):
    text = (f"kind: Pod\nspec:\n  volumes:{empty}\n  containers:\n"
            f"  - command: [vllm, serve]\n    volumeMounts:{empty}")
    gated = yaml.safe_load(inject(railcheck, text).expect(0).stdout)
    assert without_gate(gated)["spec"] == {"containers": [{"command": ["vllm", "serve"]}]}


def test_it_says_what_it_skipped_and_fails_if_it_gated_nothing(railcheck):
    other = pod_with(name="redis", command=["redis-server"])
    assert "skipped Pod/p: no container serves" in inject(railcheck,
                                                          f"{other}---\n{EXAMPLE}").expect(0).stderr
    nothing = inject(railcheck, other).expect(1)
    assert nothing.stdout == "" and "nothing was gated" in nothing.stderr
    assert "gated Pod/p, container redis" in inject(railcheck, other, "-c", "redis").expect(0).stderr


def test_a_leader_without_devices_is_not_gated(railcheck):
    worker = {"spec": {"containers": [{**SERVER, "resources": {"limits": {"nvidia.com/gpu": 8}}}]}}
    group = {"leaderWorkerTemplate": {"leaderTemplate": TEMPLATE, "workerTemplate": worker}}
    said = inject(railcheck,
                  json.dumps({"kind": "LeaderWorkerSet", "metadata": {"name": "w"}, "spec": group})).stderr
    assert "skipped LeaderWorkerSet/w leader" in said and "gated LeaderWorkerSet/w worker" in said


def test_an_entry_point_is_never_guessed(railcheck):
    text = pod_with(name="main", image="vllm/vllm-openai", args=["m"])
    assert "--entrypoint" in inject(railcheck, text).expect(1).stderr
    gated = yaml.safe_load(inject(railcheck, text, "--entrypoint", "vllm serve").expect(0).stdout)
    assert without_gate(gated)["spec"]["containers"][0]["command"] == ["vllm", "serve"]


def test_a_gate_in_the_script_is_left_alone(railcheck):
    text = pod_with(name="main", command=["sh", "-c", "exec railcheck check -- vllm serve m"])
    assert inject(railcheck, text).expect(0).stdout == text


def test_options_reach_the_gate_and_replace_earlier_ones(railcheck, tmp_path):
    policy = '# "eight"\n[expect]\nrails = 8\n'
    (tmp_path / "policy.toml").write_text(policy)
    flags = ("--policy", tmp_path / "policy.toml", "--hold=20m", "--warn-only", "--for", "nccl,nixl",
             "--image", "r/c:2")
    gated = inject(railcheck, EXAMPLE, *flags).expect(0).stdout
    template = next(yaml.safe_load_all(gated))["spec"]["template"]
    assert template["spec"]["containers"][0]["command"][2:8] == [
        "--for=nccl,nixl", "--policy=/railcheck-policy/policy.toml", "--hold=20m", "--fail-on=never", "--",
        "vllm"]
    assert template["metadata"]["annotations"] == {"railcheck/policy": policy}
    assert template["spec"]["initContainers"][0]["image"] == "r/c:2"
    assert inject(railcheck, gated, *flags).stdout == inject(railcheck, gated).stdout == gated
    regated = inject(railcheck, inject(railcheck, EXAMPLE, "--strict").stdout, *flags).expect(0).stdout
    assert "--strict" not in regated and regated.count("--hold=20m") == regated.count("r/c:2") == 2
    (tmp_path / "policy.toml").write_text("[expect]\nrail = 8\n")
    assert "policy.toml" in inject(railcheck, EXAMPLE, *flags).expect(2).stderr


def test_the_init_container_may_run_where_root_may_not(railcheck):
    pod = copy.deepcopy({"kind": "Pod", **TEMPLATE})
    pod["spec"]["securityContext"] = {"runAsNonRoot": True}
    (copier,) = json.loads(inject(railcheck, json.dumps(pod)).expect(0).stdout)["spec"]["initContainers"]
    assert copier["securityContext"]["runAsUser"] > 0


def test_a_list_that_a_sidecar_shares_is_not_changed(railcheck):
    text = ("kind: Pod\nspec:\n  containers:\n"
            "  - {name: a, command: [vllm, serve], volumeMounts: &m [{name: v}]}\n"
            "  - {name: b, volumeMounts: *m}\n")
    refused = inject(railcheck, text).expect(2)
    assert refused.stdout == "" and "anchors" in refused.stderr


def test_a_waiver_that_names_the_node_holds_in_the_gate(railcheck, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[waiver]]\ncheck = "*"\ntarget = "gpu-7"\nreason = "known"\nexpires = 2999-01-01\n')
    gated = inject(railcheck, EXAMPLE, "--policy", policy).expect(0).stdout
    assert inject(railcheck, gated, "--policy", policy).stdout == gated
    server = next(yaml.safe_load_all(gated))["spec"]["template"]["spec"]["containers"][0]
    assert "--on-node=$(RAILCHECK_NODE)" in server["command"]
    assert server["env"][0] == {"name": "RAILCHECK_NODE",
                                "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    for node, code in (("gpu-7", 0), ("gpu-8", 1)):
        railcheck("check", "--for=nccl", "--policy", policy, f"--on-node={node}", "--", "true",
                  env={"NCCL_IB_DISABLE": 1}).expect(code)


def test_a_hold_cannot_wait_for_workers_that_wait_for_their_leader(railcheck):
    documents = list(yaml.safe_load_all(EXAMPLE))
    assert "startupPolicy" not in inject(railcheck, EXAMPLE, "--hold").stderr
    next(each for each in documents if each["kind"] == "LeaderWorkerSet")["spec"].update(
        startupPolicy="LeaderReady")
    assert "startupPolicy: LeaderCreated" in inject(railcheck, yaml.safe_dump_all(documents), "--hold").stderr
    assert "startupPolicy" not in inject(railcheck, yaml.safe_dump_all(documents)).stderr
