"""The root has no RDMA device and no peer, so each run ends unverified; what it installs is the point."""

import os
import shutil

import pytest

ARCHIVE = "perftest-25.01.0-0.80.g6730e97.tar.gz"
PREFIX = f"/root/.local/share/railcheck/{os.uname().machine}"
NO_PERFTEST_PACKAGE = r"printf 'Package: perftest\nPin: version *\nPin-Priority: -1\n' >/etc/apt/preferences"


def packages(debian):
    listing = debian.shell(r"dpkg-query -Wf '${Package} ${Version}\n'").stdout
    return dict(line.split() for line in listing.splitlines())


def install(debian, tests, *flags):
    return debian.railcheck("test", "-t", tests, "--install-deps", *flags, timeout=900).expect(0, 3).stderr


@pytest.fixture
def archive(debian, tmp_path):
    return shutil.copy(next((debian.folder / "sources").glob("perftest*")), tmp_path / ARCHIVE)


def test_installs_packages_after_its_plan_and_then_has_nothing_to_do(debian):
    before = packages(debian)
    told = install(debian, "iperf3,perftest")
    assert told.index("iperf3: apt-get install iperf3") < told.index("iperf3: installed its package")
    assert "perftest: installed its package" in told
    assert "iperf 3." in debian.shell("iperf3 --version").stdout
    assert "Version" in debian.run("ib_write_bw", "--version").stdout
    assert before.items() < packages(debian).items()

    state = "cat /var/log/dpkg.log; ls -l --full-time /var/lib/apt/lists /var/lib/dpkg"
    installed = debian.shell(state).stdout
    assert "nothing to install" in install(debian, "iperf3,perftest")
    assert debian.shell(state).stdout == installed


def test_installs_nothing_unless_asked_or_on_a_dry_run(debian):
    before = packages(debian)
    debian.railcheck("test", "-t", "iperf3").expect(3)
    assert "apt-get install iperf3" in install(debian, "iperf3", "--dry-run")
    assert packages(debian) == before


def test_installs_what_explain_verify_runs(debian):
    debian.railcheck("check", "--explain-verify", "--install-deps").expect(0, 1, 3)
    debian.shell("for program in rdma ethtool lspci ibv_devinfo; do command -v $program; done")


def test_never_upgrades_a_library(debian):
    # An older libiperf0 than the repository's iperf3 accepts.
    debian.shell(r"""
        mkdir -p /tmp/old/DEBIAN
        printf '%s\n' 'Package: libiperf0' 'Version: 1' 'Architecture: all' 'Maintainer: none' \
            'Description: old' >/tmp/old/DEBIAN/control
        dpkg-deb --build /tmp/old
        dpkg -i /tmp/old.deb""")
    before = packages(debian)
    assert "iperf3: not installed: apt-get would upgrade or remove libiperf0" in install(debian, "iperf3")
    assert packages(debian) == before


@pytest.mark.long
def test_builds_from_a_local_archive_where_no_package_fits(debian, archive):
    debian.shell(NO_PERFTEST_PACKAGE)
    debian.copy(archive, f"/opt/sources/{ARCHIVE}")
    told = install(debian, "perftest", "--source-dir", "/opt/sources")
    assert f"perftest: built {ARCHIVE} into {PREFIX}/bin" in told
    assert "Version: 6.2" in debian.run(f"{PREFIX}/bin/ib_write_bw", "--version").stdout
    assert debian.shell(f"ls {PREFIX}").stdout == "bin\n"
    assert "nothing to install" in install(debian, "perftest", "--source-dir", "/opt/sources")


@pytest.mark.long
def test_builds_nothing_from_a_missing_or_altered_archive(debian, archive):
    debian.shell(f"{NO_PERFTEST_PACKAGE}; mkdir /opt/sources")
    before = packages(debian)
    assert f"--source-dir lacks {ARCHIVE}" in install(debian, "perftest", "--source-dir", "/opt/sources")
    archive.write_bytes(archive.read_bytes() + b"\0")
    debian.copy(archive, f"/opt/sources/{ARCHIVE}")
    assert "not the pinned 54e86b13" in install(debian, "perftest", "--source-dir", "/opt/sources")
    assert packages(debian) == before
    assert debian.shell(f"find {PREFIX} -type f").stdout == ""


def test_says_why_a_tool_cannot_be_installed(debian):
    as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", debian.railcheck.path)
    told = debian.run(*as_nobody, "test", "-t", "iperf3,nccl-rccl", "--install-deps").expect(3).stderr
    assert "iperf3: cannot be installed: apt-get needs root" in told
    assert "nccl-tests: cannot be installed: it needs nvcc" in told


def test_plans_to_build_nccl_tests_only_where_there_is_a_gpu(debian):
    debian.shell("install -D /bin/true /usr/local/cuda/bin/nvcc")
    assert "NVIDIA GPUs, and none is visible" in install(debian, "nccl-rccl", "--dry-run")
    debian.shell("touch /dev/nvidiactl")
    assert "build nccl-tests-" in install(debian, "nccl-rccl", "--dry-run")


@pytest.mark.long
def test_installs_libibverbs_for_the_built_in_engine(debian):
    assert "libibverbs: installed its package" in install(debian, "rdma")
    assert {"libibverbs1", "ibverbs-providers"} <= packages(debian).keys()
