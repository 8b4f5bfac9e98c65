"""A secret that is planted through any input appears in no output of any command."""

import json
import random
import string

import pytest

from harness import Executable

from .workload_trees import bonded_host

SEEDS = range(3)
URLS = ["http://root:{}@etcd:2379", "https://store/b?sig={}", "http://a:1,http://u:{}@b:1", "root:{}@etcd"]
PHRASES = URLS + [
    "HF_TOKEN={}", "DB_PASSWORD='x {}'", "--api-key {}", "--hf-token={}", "['--api-key', '{}']",
    "{{'api_key': ['{}']}}", '{{"secretKey": "{}"}}', "Authorization: Bearer {}", "hf_{}",
]
REPORTS = ("text", "json", "junit", "prometheus", "html")


class Planter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.secret = "".join(self.random.choices(string.ascii_letters + string.digits, k=24))

    def one(self, forms):
        return self.random.choice(forms).format(self.secret)

    def all(self, forms):
        return [form.format(self.secret) for form in self.random.sample(forms, len(forms))]

    def check(self, *runs):
        """A quoted line is cut short, so a piece of the secret counts too."""
        for run in runs:
            output = run.stdout + run.stderr
            pieces = [self.secret[i:i + 6] for i in range(len(self.secret) - 5)]
            assert output and not [piece for piece in pieces if piece in output], run


@pytest.fixture(params=SEEDS)
def plant(request):
    return Planter(request.param)


def in_every_format(railcheck, *args):
    return railcheck(*args, "-v", "-e", *(f"--output={name}:-" for name in REPORTS))


def every_command(railcheck, *target):
    return [
        in_every_format(railcheck, "check", *target, "--for", "nccl,nixl,deepep"),
        railcheck("snapshot", *target), railcheck("snapshot", "--redact", *target),
        *(railcheck(command, *target, "--for", "nccl,nixl", "--format", name)
          for command in ("show", "env", "fix") for name in ("text", "json")),
        railcheck("deepep", *target),
    ]


def spoiled_variables(plant):
    """Values that the checks quote, because they are wrong."""
    return {"NIXL_ETCD_ENDPOINTS": plant.one(URLS), "NCCL_AUTH_TOKEN": plant.secret, "HF_TOKEN": plant.secret,
            "NCCL_SOCKET_IFNAME": "eth9 " + plant.one(PHRASES),
            "NCCL_IB_HCA": "mlx5_77 " + plant.one(PHRASES), "NCCL_TOPO_FILE": plant.one(URLS)}


def test_in_a_process_or_a_settings_file(railcheck, tree, plant):
    root = tree(bonded_host() | {
        "/proc/7/cmdline": f"vllm\0serve\0--api-key\0{plant.secret}\0",
        "/proc/7/environ": "".join(f"{name}={value}\0" for name, value in spoiled_variables(plant).items()),
        "/etc/nccl.conf": "".join(f"NCCL_IB_TC=1 {phrase}\n" for phrase in plant.all(PHRASES)),
        "/etc/ucx/ucx.conf": "".join(f"UCX_TLS={url}\n" for url in plant.all(URLS)),
    })
    assert "mlx5_77" in railcheck("snapshot", "--root", root).stdout
    plant.check(*every_command(railcheck, "--root", root))


def test_in_an_env_file_or_an_older_snapshot(railcheck, tree, tmp_path, plant):
    sound, old, env = (tmp_path / name for name in ("sound.json", "old.json", "env"))
    snapshot = railcheck("snapshot", "--root", tree(bonded_host())).json
    sound.write_text(json.dumps(snapshot))
    snapshot["targets"][0]["workload"]["variables"] = spoiled_variables(plant)
    snapshot["targets"][0]["cut_short"] = plant.all(PHRASES)
    old.write_text(json.dumps(snapshot))
    lines = [f"{name}={json.dumps(value)}" for name, value in spoiled_variables(plant).items()]
    lines.append(f"NCCL_DEBUG=INFO HF_TOKEN={plant.secret} vllm serve --api-key {plant.secret}")
    env.write_text("\n".join(lines))
    assert "mlx5_77" in railcheck("snapshot", "--from", sound, "--env-file", env).expect(0).stdout
    plant.check(*every_command(railcheck, "--from", sound, "--env-file", env),
                *every_command(railcheck, "--from", old),
                *(railcheck("diff", sound, old, "--format", name) for name in ("text", "json")))


def test_in_a_log_or_an_older_report(railcheck, tmp_path, plant):
    log, saved = tmp_path / "log", tmp_path / "report.json"
    for phrase in plant.all(PHRASES):
        padding = "x" * plant.random.choice([0, plant.random.randrange(240, 270)])
        log.write_text(f"RuntimeError: NCCL error: {padding} {phrase} failed\n")
        plant.check(in_every_format(railcheck, "explain", log).expect(1),
                    railcheck("explain", "--parsed", log))
    report = railcheck.json("explain", log).json
    report["findings"][0]["summary"] = plant.one(PHRASES)
    saved.write_text(json.dumps(report, indent=1))
    plant.check(in_every_format(railcheck, "explain", saved).expect(1))


def test_in_the_words_of_ssh_or_kubectl(railcheck, tree, plant):
    complain = Executable('#!/bin/sh\necho "refused: $COMPLAINT" >&2\nexit 1\n')
    tools = tree({"kubectl": complain, "sshpass": complain})
    env = {"PATH": f"{tools}:/usr/bin:/bin", "COMPLAINT": " and ".join(plant.all(PHRASES)[:3])}
    for target in (("-n", "llm"), ("--host", "gpu-1", "--ssh-command", f"sshpass -p {plant.secret} ssh")):
        for command in (("check", "-e"), ("check", "--format", "json"), ("snapshot",), ("fix",), ("release",),
                        ("test",), ("counters", "--duration", "0.1")):
            run = railcheck(*command, "-v", *target, env=env)
            assert "refused" in run.stdout + run.stderr
            plant.check(run)


def test_in_a_file_that_is_refused(railcheck, tmp_path, plant):
    given = tmp_path / "given"
    for flag, content in (("--env-file", f"serve {plant.one(PHRASES)}"),
                          ("--hostfile", plant.one(URLS)),
                          ("--policy", f'profile = "{plant.one(URLS)}"'),
                          ("--from", '{"a": "' + plant.secret)):
        given.write_text(content)
        plant.check(railcheck("check", "--ssh-command", "false", flag, given).expect(2))


def test_in_the_command_of_the_gate_or_of_counters(railcheck, tree, plant):
    root = tree(bonded_host(NCCL_IB_DISABLE=1))
    for command in (("true", "--api-key", plant.secret), (f"HF_TOKEN={plant.secret} vllm serve",)):
        for start in (("check", "--for", "nccl"), ("check", "--fail-on", "never"), ("counters",)):
            plant.check(railcheck(*start, "-v", "--root", root, "--", *command))
