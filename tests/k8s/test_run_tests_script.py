"""The command lines of llm-d's guide through scripts/run-tests.sh, on pods and over ssh."""

import re
import shutil

import pytest

from harness import ROOT, pod

SCRIPT = ROOT / "scripts" / "run-tests.sh"
FIGURE = re.compile(r"^iperf3\.bw .* [\d.]+ [GM]b/s", re.MULTILINE)


@pytest.fixture(scope="module")
def namespace(k8s_lab):
    image = k8s_lab.image("iperf3", {"/usr/bin/iperf3": shutil.which("iperf3")})
    pods = [pod(role, image=image, labels={"llm-d.ai/model": "m", "llm-d.ai/role": role})
            for role in ("prefill", "decode")]
    with k8s_lab.namespace(*pods) as name:
        yield name


@pytest.fixture
def script(k8s_lab, railcheck):
    env = {"RAILCHECK_BIN": railcheck.path, "PERFTEST_DURATION": 1}
    return lambda *args: k8s_lab.run(SCRIPT, *args, env=env)


def test_discovery_of_the_pods_that_a_label_selects(script, namespace):
    run = script("--namespace", namespace, "--label", "llm-d.ai/role=decode", "--discovery", "--verbose",
                 "--explain-verify").expect(0)
    assert "decode" in run.stdout and "prefill" not in run.stdout
    assert "kubectl" in run.stderr


def test_discovery_with_install_deps_plans_for_every_test(script, namespace):
    run = script("--namespace", namespace, "--discovery", "--install-deps").expect(3)
    assert "perftest" in run.stderr and "nixlbench: cannot be installed" in run.stderr


def test_install_deps_is_advised_only_if_it_was_not_given(k8s_lab, namespace):
    def advice(*flags):
        run = k8s_lab.railcheck.json("test", "-n", namespace, "-t", "nixlbench", *flags).expect(3)
        return run.json["unverified"][0].split("; ")[-1]

    assert advice() == "install nixlbench, or add --install-deps"
    assert advice("--install-deps") == "--install-deps has not installed nixlbench: see its plan"


def test_all_tests_give_a_real_figure_and_no_pass_for_the_rest(k8s_lab, script, namespace):
    run = script("--namespace", namespace, "--tests", "all", "--explain").expect(3)
    assert FIGURE.search(run.stdout)
    assert re.search(r"^\$ kubectl .*iperf3 -c 192\.0\.2\.\d+", run.stdout, re.MULTILINE)
    for test in ("perftest", "nccl-rccl", "nixlbench"):
        assert f"{test} could not run" in run.stdout
    assert "iperf3" not in k8s_lab.exec(namespace, "decode", "ps").stdout


def test_a_test_that_fails_fails_the_script(k8s_lab, script):
    image = k8s_lab.image("broken-iperf3", {"/usr/bin/iperf3": shutil.which("false")})
    pods = [pod(name, image=image, labels={"llm-d.ai/model": "m"}) for name in "ab"]
    with k8s_lab.namespace(*pods) as name:
        assert "iperf3 failed with exit code 1" in script("-n", name, "-t", "iperf3").expect(1).stdout


def test_the_pause_flags(script, namespace):
    run = script("--namespace", namespace, "--preflight-info", "--preflight-status", "--unpause").expect(0)
    assert run.stdout.count("decode: no gate is held") == 2


def test_over_ssh(script):
    assert "host1" in script("--ssh", "--host", "host1", "--discovery").expect(0).stdout
    script("--ssh", "--host", "host1", "--tests", "perftest,iperf3,nccl-rccl,nixlbench").expect(3)
