"""Each format is read back by the kind of program that users give it to."""

import json
import os
import re
import shutil
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import ROOT, run

EXAMPLE = ROOT / "examples" / "synthetic-cluster.json"
FIXTURES = ROOT / "tests" / "fixtures" / "schema-1"
HOSTILE = "a\"b'<img src=x onerror=document.body.remove()>&\\\n\x1b[2J]]>"


def validate(document, kind):
    jsonschema.validate(document, json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text()))


def measured_report(path, targets=4):
    """A saved `test` report in which host2 receives at half speed on rail 1, over a sweep of sizes."""
    def end(number, rail):
        return {"target": f"host{number % targets}", "device": f"mlx5_{rail}", "rail": f"rail {rail}"}

    measurements = [
        {"test": "rdma.write-bw", "bytes": size, "from": end(number, rail), "to": end(number + step, rail),
         "expected_gbps": 392, "gbps": (195 if ((number + step) % targets, rail) == (2, 1) else 390) * share}
        for number in range(targets) for rail in range(8) for step in (1, 2, 3)
        for size, share in ((4096, 0.2), (65536, 0.8), (1 << 20, 1))[0 if targets < 100 else 2:]]
    rails = [{"name": f"mlx5_{rail}", "pcie_switch": str(rail), "gbps": 400} for rail in range(8)]
    suspect = {"kind": "nic", "target": "host2", "subject": "mlx5_1", "alternatives": [],
               "summary": "host2 mlx5_1 receives at half speed"}
    finding = {"check": "rdma.bandwidth", "status": "fail", "target": "host2", "subject": "mlx5_1",
               "summary": "mlx5_1 receives at half speed"}
    path.write_text(json.dumps({
        "schema": 1, "verdict": "fail", "command": "test", "findings": [finding], "suspects": [suspect],
        "targets": [{"name": f"host{number}", "rails": rails} for number in range(targets)],
        "measurements": measurements}))
    return path


@pytest.fixture
def hostile(tmp_path):
    """The example, with names that would break out of any format."""
    text = EXAMPLE.read_text().replace('"gpu-3"', json.dumps(HOSTILE)).replace("mlx5_4", "<b>\\\"$(x)")
    (tmp_path / "hostile.json").write_text(text)
    return tmp_path / "hostile.json"


def in_chromium(page, script):
    """What `script`, a function body, returns in the loaded page."""
    result = f"JSON.stringify((() => {{ {script} }})())"
    probe = f"<script>document.title = 'RESULT' + encodeURIComponent({result})"
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text().replace("</body>", probe + "</script></body>"))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
             "--disable-background-networking", "--disable-component-update",
             f"--user-data-dir={page.parent}/profile", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    dom = run(shutil.which("chromium"), *flags, "--dump-dom", probed.as_uri()).expect(0).stdout
    return json.loads(unquote(re.search("<title>RESULT(.*?)</title>", dom)[1]))


def test_one_run_writes_several_formats(railcheck, tmp_path):
    names = ["r.json", "r.xml", "r.prom", "r.html"]
    outputs = [word for name in names for word in ("-o", tmp_path / name)]
    assert "FAIL" in railcheck("check", "--from", EXAMPLE, *outputs).expect(1).stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
    assert [(tmp_path / name).read_text()[:5] for name in names] == ['{\n  "', "<?xml", "# HEL", "<!DOC"]


def test_a_lone_output_file_takes_the_place_of_stdout(railcheck, tmp_path):
    assert railcheck.json("check", "--from", EXAMPLE, "-o", tmp_path / "out").expect(1).stdout == ""
    assert json.loads((tmp_path / "out").read_text())["verdict"] == "fail"


@pytest.mark.parametrize("form", ["text", "json", "junit", "prometheus", "html"])
def test_a_saved_report_renders_as_the_run_did(railcheck, tmp_path, form):
    saved, first = tmp_path / "r.json", tmp_path / "first"
    railcheck("check", "--from", EXAMPLE, "-o", f"json:{saved}", "-o", f"{form}:{first}").expect(1)
    assert railcheck("explain", saved, "--format", form).expect(1).stdout == first.read_text()


def test_documents_fit_their_schemas(railcheck, tmp_path):
    validate(railcheck("snapshot").json, "snapshot")
    validate(json.loads(EXAMPLE.read_text()), "snapshot")
    validate(railcheck.json("explain", measured_report(tmp_path / "r.json")).json, "report")
    report = railcheck.json("check", "--from", EXAMPLE).json
    validate(report, "report")
    report["findings"][0]["status"] = "bad"
    with pytest.raises(jsonschema.ValidationError):
        validate(report, "report")


def test_junit_has_a_failure_for_each_failed_finding(railcheck, hostile):
    failed = railcheck.json("check", "--from", hostile).findings(status="fail")
    suites = ElementTree.fromstring(railcheck("check", "--from", hostile, "--format", "junit").stdout)
    messages = [node.get("message") for node in suites.iter("failure")]
    assert sorted(messages) == sorted(f["summary"] for f in failed)
    assert int(suites.get("failures")) == len(failed) > 0


def test_junit_makes_an_unverified_run_an_error(railcheck):
    result = railcheck("check", "--host", "a", "--ssh-command", "false", "--format", "junit").expect(3)
    assert ElementTree.fromstring(result.stdout).get("errors") == "1"


def test_promtool_accepts_the_metrics(railcheck, hostile, tmp_path):
    checked = railcheck("check", "--from", hostile, "--format", "prometheus").stdout
    measured = railcheck("explain", measured_report(tmp_path / "r.json"), "--format", "prometheus").stdout
    for text in (checked, measured):
        run("promtool", "check", "metrics", stdin=text).expect(0)
        series = [line.rsplit(" ", 1)[0] for line in text.splitlines() if not line.startswith("#")]
        assert len(series) == len(set(series))
    assert 'to_target="host2",to_device="mlx5_1",bytes="1048576"} 24375000000\n' in measured


def test_the_page_filters_findings_and_keeps_names_as_text(railcheck, hostile, tmp_path):
    railcheck("check", "--from", hostile, "-o", tmp_path / "r.html").expect(1)
    seen = in_chromium(tmp_path / "r.html", """
        const shown = () => [...document.querySelectorAll('.cause:not([hidden]) summary code')]
            .map((node) => node.textContent);
        const before = shown(), search = document.querySelector('input[type=search]');
        search.value = 'retry gpu-1';
        search.dispatchEvent(new Event('input', {bubbles: true}));
        document.querySelector('.cause:not([hidden]) button').click();
        return {before, after: shown(), selected: getSelection().toString(),
                foreign: document.querySelectorAll('img, link, [src], [href]').length,
                marked: document.querySelectorAll('.wire.marked').length};""")
    assert seen["before"][0] == "pcie.link-width" and seen["after"] == ["nccl.retry-count"]
    assert "NCCL_IB_RETRY_CNT" in seen["selected"] or "nccl.conf" in seen["selected"]
    assert seen["foreign"] == 0 and seen["marked"] >= 1


@pytest.mark.parametrize("targets", [4, 1000])
def test_the_heat_map_singles_out_the_slow_port(railcheck, tmp_path, targets):
    railcheck("explain", measured_report(tmp_path / "r.json", targets), "-o", tmp_path / "r.html").expect(1)
    seen = in_chromium(tmp_path / "r.html", """
        return {cells: [...document.querySelectorAll('.heat td:not(.h0)')]
                  .map((cell) => [cell.parentNode.firstChild.textContent, cell.cellIndex, cell.textContent]),
                curves: document.querySelectorAll('polyline').length,
                drawings: document.querySelectorAll('.host').length,
                elements: document.querySelectorAll('*').length};""")
    assert seen["cells"] == [["host2", 4, "195"]]
    assert seen["curves"] == (2 if targets == 4 else 0)
    assert seen["drawings"] == 2 and seen["elements"] < 1000


def test_text_passes_no_escape_from_a_target(railcheck, hostile):
    for command in (["check", "-v", "-e"], ["show"], ["fix"], ["diff", EXAMPLE]):
        source = [hostile] if command[0] == "diff" else ["--from", hostile]
        assert "\x1b" not in railcheck(*command, *source).expect(0, 1).stdout


def test_diff_names_what_changed_once(railcheck, tmp_path):
    assert railcheck("diff", EXAMPLE, EXAMPLE, "--fail-on", "warn").expect(0).stdout == "No differences\n"
    snapshot = json.loads(EXAMPLE.read_text())
    for host in snapshot["targets"]:
        host["box"].update(kernel="7.0", uptime_seconds=1)
    (tmp_path / "later.json").write_text(json.dumps(snapshot))
    text = railcheck("diff", EXAMPLE, tmp_path / "later.json", "--fail-on", "warn").expect(1).stdout
    assert re.fullmatch(r"machine kernel: \S+ -> 7.0\n    gpu-\[1-3\]\n1 difference\n", text)
    changes = railcheck.json("diff", EXAMPLE, tmp_path / "later.json").json["changes"]
    assert {change["what"] for change in changes} == {"box.kernel"}


@pytest.mark.parametrize("policy", ["", '[severity]\n"port.mtu" = "skip"\n"port.state" = "skip"\n'])
def test_the_short_report_counts_as_the_full_one_does(railcheck, tmp_path, policy):
    (tmp_path / "policy.toml").write_text(policy)
    check = ["check", "--from", EXAMPLE, "--policy", tmp_path / "policy.toml"]
    short = railcheck(*check).expect(1).stdout
    assert short.splitlines()[-1] == railcheck(*check, "-v").stdout.splitlines()[-1]
    assert railcheck(*check, "-o", f"json:{tmp_path}/report.json").stdout == short
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert len([each for each in findings if (each["check"], each["status"]) == ("port.gid", "pass")]) == 3


def test_diff_exits_1_on_a_change_for_the_worse(railcheck, tmp_path):
    snapshot, later = json.loads(EXAMPLE.read_text()), tmp_path / "later.json"
    snapshot["targets"][0]["rdma"][3]["ports"][0].update(state="down", physical_state="Polling")
    later.write_text(json.dumps(snapshot))
    assert "port.state" in railcheck("diff", EXAMPLE, later).expect(1).stdout
    railcheck("diff", later, EXAMPLE).expect(0)
    railcheck("diff", EXAMPLE, later, "--fail-on", "never").expect(0)


def test_a_redacted_snapshot_has_the_same_findings_and_no_names(railcheck, tmp_path):
    def verdicts(path):
        report = railcheck.json("check", "--from", path).json
        order = [target["name"] for target in report["targets"]] + [""]
        return sorted((order.index(each["target"]), each["check"], each["status"], each["subject"])
                      for each in report["findings"])

    railcheck("snapshot", "--from", EXAMPLE, "--redact", "-o", tmp_path / "r.json").expect(0)
    assert verdicts(tmp_path / "r.json") == verdicts(EXAMPLE)
    private = r'"(gpu-\d|GPU-[-0-9a-f]+|(?:[0-9a-f]{4}:){3}[0-9a-f]{4}|[1-9]\d+\.\d+\.\d+\.[1-9])["/]'
    before, after = (set(re.findall(private, path.read_text())) for path in (EXAMPLE, tmp_path / "r.json"))
    assert len(before) > 50 and before & after <= {"127.0.0.1"}


def contained(old, new):
    if isinstance(old, dict):
        return all(key in new and contained(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(contained, old, new))
    return old == new


def test_the_files_of_schema_1_open_whole(railcheck):
    """The fixtures are never regenerated."""
    snapshot, report, policy = (FIXTURES / name for name in ("snapshot.json", "report.json", "policy.toml"))
    saved_again = railcheck("snapshot", "--from", snapshot).json
    assert contained(json.loads(snapshot.read_text())["targets"], saved_again["targets"])
    assert contained(json.loads(report.read_text()), railcheck.json("explain", report).json)
    railcheck("check", "--from", snapshot, "--policy", policy).expect(0, 1)
