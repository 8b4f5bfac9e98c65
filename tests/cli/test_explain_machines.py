"""`explain` on kernel logs and whole journals, each with a fault and with a look-alike."""

import pytest

BOOT = "Linux version 6.8.0 (gcc 13)"
LOADING = "NVRM: loading NVIDIA UNIX Open Kernel Module"
LOST_AT_PROBE = ["NVRM: The NVIDIA GPU 0000:4b:00.0", "NVRM: fallen off the bus",
                 "NVRM: The NVIDIA probe routine failed for 1 device(s)."]
STALL = "bnxt_en 0000:21:00.0: QPLIB: FW STALL Detected. cmdq[0x1]=0x3"
AMD_RESET = "amdgpu 0000:05:00.0: amdgpu: GPU reset begin!"
AER = "pcieport 0000:40:01.0: PCIe Bus Error: severity=Uncorrected ({}), type=Transaction Layer"
NO_HANDLER = "{} 0000:41:00.0: AER: can't recover (no error_detected callback)"


def dmesg(*lines):
    return "".join(f"[ {900 + number}.000000] {line}\n" for number, line in enumerate(lines))


def journal(*lines, date="Jan  2"):
    return "".join(f"{date} 03:04:05 gpu-1 {line}\n" for line in lines)


def explain(railcheck, text):
    return railcheck.json("explain", "-", stdin=text)


@pytest.mark.parametrize("lines, status, words", [
    ([*LOST_AT_PROBE, LOADING], "fail", "GPU at 0000:4b:00.0 fell off the bus"),
    ([*LOST_AT_PROBE, LOADING, LOADING], None, ""),
    ([*LOST_AT_PROBE, "NVRM: None of the NVIDIA devices were initialized.", LOADING], None, ""),
    ([STALL, "bnxt_en 0000:21:00.0 eth2: NIC Link is Up"], "fail", "RDMA firmware"),
    ([STALL, BOOT], None, ""),
    ([AMD_RESET], "warn", "needed a reset"),
    ([AMD_RESET, "amdgpu 0000:05:00.0: amdgpu: GPU reset(1) succeeded!"], None, ""),
    ([AER.format("Fatal"), NO_HANDLER.format("nvidia")], "fail", "GPU at 0000:41:00.0 had a fatal PCIe"),
    ([AER.format("Non-Fatal"), NO_HANDLER.format("nvidia")], "warn", "GPU at 0000:41:00.0"),
    ([AER.format("Fatal"), NO_HANDLER.format("xhci_hcd")], "warn", "PCIe device at 0000:40:01.0"),
    (["mlx5_core 0000:0c:00.0: poll_health:1:(pid 0): Fatal error 1 detected"], "fail", "over PCIe"),
    (["mlx5_core 0000:0c:00.0: mlx5_load_one failed with error code -22"], "fail", "could not be started"),
])
def test_a_kernel_log_gives_one_finding_for_its_fault(railcheck, lines, status, words):
    problems = explain(railcheck, dmesg(*lines)).expect(int(status == "fail")).problems
    assert [each["status"] for each in problems] == [status] * bool(status)
    assert all(words in each["summary"] for each in problems)


def test_other_services_errors_in_the_journal_of_a_boot_are_not_the_jobs(railcheck):
    missing = ": error while loading shared libraries: libx.so.1"
    explain(railcheck, journal(f"kernel: {BOOT}", "scanner[9]" + missing)).expect(0)
    for text in (journal(f"kernel: {BOOT}", "python3[9]" + missing), journal("run.sh[9]" + missing)):
        explain(railcheck, text).expect(1).finding("log.installation", "fail")


@pytest.mark.parametrize("date", ["août 25", "11月 16"])
def test_a_journal_in_another_language_is_read_whole(railcheck, date):
    report = explain(railcheck, journal(*["kernel: usb 1-1: new device"] * 5, date=date)).expect(0)
    assert "5 lines" in report.finding("explain.inventory")["summary"]


def test_a_message_that_holds_the_word_kernel_names_no_host(railcheck):
    report = explain(railcheck, dmesg(BOOT, "[TTM] Zone  kernel: Available graphics memory: 1 kiB")).expect(0)
    assert {each["target"] for each in report.findings()} == {"stdin"}


def test_an_event_has_its_latest_time_where_the_boots_are_listed_backwards(railcheck):
    xid = "kernel: NVRM: Xid (PCI:0000:4b:00): 79, GPU has fallen off the bus."
    report = explain(railcheck, journal(xid, date="Jan  3") + journal(xid, date="Jan  2")).expect(1)
    assert "last at Jan 3" in " ".join(report.finding("gpu.kernel-log", "fail")["consequence"].split())


LOST = "NVRM: Xid (PCI:0000:4b:00): 79, GPU has fallen off the bus."


def bug_report(host, body):
    return (f"Start of NVIDIA bug report log file.\nuname: Linux {host} 6.8.0 #1 SMP x86_64\n{body}"
            "End of NVIDIA bug report log file.\n")


def targets(report, *which):
    return sorted({each["target"] for each in report.findings(*which)})


@pytest.mark.parametrize("wrap", [str, lambda body: bug_report("gpu-1", body.replace("gpu-1", "localhost"))],
                         ids=["paste", "bug report"])
@pytest.mark.parametrize("in_journal, in_dmesg", [([], []), ([LOST], []), ([], [LOST]), ([LOST], [LOST])])
def test_dmesg_and_the_journal_of_one_machine_are_one_host(railcheck, wrap, in_journal, in_dmesg):
    text = journal(*(f"kernel: {line}" for line in [LOADING, *in_journal])) + dmesg(LOADING, *in_dmesg)
    lost = bool(in_journal or in_dmesg)
    report = explain(railcheck, wrap(text)).expect(int(lost))
    assert targets(report) == ["gpu-1"]
    assert [each["status"] for each in report.findings("gpu.kernel-log")] == ["fail" if lost else "pass"]


def test_a_crash_of_the_x_server_in_a_bug_report_is_not_the_jobs(railcheck):
    crash = "Segmentation fault at address 0x0\n"
    explain(railcheck, bug_report("gpu-1", "[  1527.587] (EE) " + crash + dmesg(LOADING))).expect(0)
    explain(railcheck, bug_report("gpu-1", dmesg(LOADING)) + crash).expect(1).finding("log.segfault", "fail")


def test_several_machines_stay_apart(railcheck):
    report = explain(railcheck, bug_report("gpu-1", dmesg(LOST)) + bug_report("gpu-2", dmesg(LOADING)))
    assert targets(report) == ["gpu-1", "gpu-2"] and targets(report, "gpu.kernel-log", "fail") == ["gpu-1"]
    one = journal(f"kernel: {LOADING}")
    for named in (one + one.replace("gpu-1", "gpu-2"), "gpu-1: " + dmesg(LOADING)):
        assert targets(explain(railcheck, named + dmesg(LOST)), "gpu.kernel-log", "fail") == ["stdin"]


def test_the_further_lines_of_a_message_belong_to_the_journals_host(railcheck):
    text = journal(f"kernel: {LOST_AT_PROBE[0]}") + f"      {LOST_AT_PROBE[1]}\n"
    finding = explain(railcheck, text).expect(1).finding("gpu.kernel-log", "fail")
    assert finding["target"] == "gpu-1" and "0000:4b:00.0" in finding["summary"]


def limited(speed, width, device="mlx5_core 0000:19:00.0"):
    return (f"{device}: 126.016 Gb/s available PCIe bandwidth, limited by {speed} x{width} link at "
            "0000:16:02.0 (capable of 504.112 Gb/s with 32.0 GT/s PCIe x16 link)")


def unlimited(address):
    return f"mlx5_core {address}: 504.112 Gb/s available PCIe bandwidth (32.0 GT/s PCIe x16 link)"


GEN1, GEN3, GEN4, GEN5 = (f"{speed} GT/s PCIe" for speed in (2.5, 8.0, 16.0, 32.0))
NARROW = limited(GEN5, 4)


@pytest.mark.parametrize("lines, check, status, words", [
    ([NARROW], "pcie.link-width", "warn", "0000:19:00.0 is limited to PCIe Gen5 x4, and supports Gen5 x16"),
    ([limited(GEN5, 4, "pci 0000:19:00.0"), NARROW, limited(GEN5, 4, "mlx5_core 0000:19:00.1")],
     "pcie.link-width", "warn", "Gen5 x4"),
    ([limited("8 GT/s", 16)], "pcie.link-speed", "warn", "Gen3 x16"),
    ([limited(GEN4, 16), unlimited("0000:29:00.0")], "pcie.link-speed", "warn", "Gen4 x16"),
    ([limited(GEN4, 16), limited(GEN4, 16, "mlx5_core 0000:19:00.1")], "pcie.link-speed", "info", "Gen4 x16"),
    (["Hypervisor detected: KVM", limited(GEN1, 1)], "pcie.link-width", "info", "Gen1 x1"),
    ([limited(GEN1, 16, "pci 0000:4b:00.0"), limited(GEN3, 4, "i40e 0000:05:00.0")],
     "explain.inventory", "info", "2 devices"),
], ids=["narrow", "one card", "two generations", "behind its like", "older host", "guest", "no NICs"])
def test_a_limited_pcie_link_warns_only_where_it_is_unusual(railcheck, lines, check, status, words):
    report = explain(railcheck, dmesg(*lines)).expect(0)
    [finding] = [each for each in report.findings() if "PCIe" in each["summary"]]
    assert (finding["check"], finding["status"]) == (check, status) and words in finding["summary"]


@pytest.mark.parametrize("lines", [
    [unlimited("0000:19:00.0")], [limited("Unknown", 0)], [NARROW, unlimited("0000:19:00.0")], [NARROW, BOOT],
    [NARROW[:-30]],
], ids=["full", "emulated", "mended", "earlier boot", "cut off"])
def test_a_pcie_line_that_shows_no_present_limit_gives_nothing(railcheck, lines):
    report = explain(railcheck, dmesg(*lines)).expect(0)
    assert not [each for each in report.findings() if "PCIe" in each["summary"]]


@pytest.mark.parametrize("text", [NARROW, journal(f"kernel: {NARROW}"), "loading\n" * 3000 + NARROW],
                         ids=["bare", "journal", "deep in a log"])
def test_a_limited_pcie_link_is_read_in_any_form(railcheck, text):
    explain(railcheck, text).expect(0).finding("pcie.link-width", "warn")
