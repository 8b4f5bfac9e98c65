"""`explain` never passes a failed job, however its log was saved and however many hosts it covers."""

import gzip
import json

import pytest

START = """gpu-1:7:7 [0] NCCL INFO NCCL version 2.28.3+cuda13.0
gpu-1:7:9 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:192.0.2.1<0>
gpu-1:7:9 [0] NCCL INFO Using network IB
"""
READY = START + "gpu-1:7:9 [0] NCCL INFO comm 0x1 rank 0 nranks 16 - Init COMPLETE\n"
SERVING = READY + "(APIServer pid=1) INFO:     Application startup complete.\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "/app/run.py", line 3, in <module>\n    main()\n'
RETRY = ("gpu-1:7:9 [0] transport/net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 192.0.2.2<4000> "
         "with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_6")
HEADING = ["RDMA_Write BW Test", "Dual-port : OFF   Device : mlx5_1", "Mtu : 4096[B]", "GID: 00:00:255",
           "#bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]"]


def explain(railcheck, text, *options):
    return railcheck.json("explain", "-", *options, stdin=text)


@pytest.mark.parametrize("ending", [
    TRACEBACK + "KeyError: 'layers'",
    TRACEBACK + "AssertionError",
    "(EngineCore pid=9) ERROR 01-02 03:04:05 [core.py:7] torch.OutOfMemoryError: CUDA out of memory.",
    "[rank3]: ray.exceptions.RayTaskError(ValueError): bad shape",
    "Segmentation fault (core dumped)",
    "Killed",
    "run.sh: line 4:  812 Killed                  python3 train.py",
    "Fatal Python error: Aborted",
    "terminate called after throwing an instance of 'std::bad_alloc'",
    "python: pool.c:41: take: Assertion `size > 0' failed.",
    "E0102 03:04:05.678 12 api.py:869] failed (exitcode: -9) local_rank: 0 (pid: 31) of binary: python",
    "srun: error: gpu-2: task 9: Exited with exit code 1",
    "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.",
    "mpirun noticed that process rank 3 with PID 0 on node gpu-2 exited on signal 9 (Killed).",
    "2027-01-02 03:04:05,678 WARNING worker.py:2 -- A worker died or was killed while executing a task",
    "Jan 02 03:04:05 gpu-1 systemd[1]: vllm.service: Main process exited, code=exited, status=1/FAILURE",
    "[gpu-1:7  :0:7] Caught signal 11 (Segmentation fault: address not mapped)",
], ids=lambda ending: ending[-24:])
def test_a_crash_fails_and_is_quoted(railcheck, ending):
    for start in ("", SERVING):
        [finding] = explain(railcheck, start + ending + "\n").expect(1).problems
        assert " ".join(ending.splitlines()[-1].split())[-20:] in finding["observed"]


def test_a_traceback_that_is_cut_off_fails(railcheck):
    explain(railcheck, READY + TRACEBACK).expect(1).finding("log.crash", "fail")


@pytest.mark.parametrize("ending", [
    "ERROR 01-02 03:04:05 [core.py:7] The scheduler is out of step",
    "E0102 03:04:05.678901 10 context.cpp:19] cannot map the queue",
    "[rank0]:[E102 03:04:05.678 Utils.cpp:1] the heartbeat monitor is stuck",
    "2027-01-02 03:04:05,678 - trainer - CRITICAL - loss is nan",
    "ERROR:root:no checkpoint",
    "2027-01-02 03:04:05 trainer ERROR the loader is gone",
    '{"level":"error","msg":"the store is gone"}',
    "Failed to reach the store",
    TRACEBACK + "KeyboardInterrupt",
], ids=lambda ending: ending[-24:])
def test_an_error_that_is_not_explained_is_no_pass(railcheck, ending):
    assert explain(railcheck, READY + ending + "\n").expect(3).finding("log.error", "warn")["observed"]


PROBE = 'INFO:     192.0.2.9:1 - "GET /health HTTP/1.1" 200 OK\n'
ANSWER = 'INFO:     192.0.2.9:1 - "POST /v1/completions HTTP/1.1" 200 OK\n'


@pytest.mark.parametrize("line", [
    "[2027-01-02 03:04:05 TP0] Scheduler watchdog timeout (self.watchdog_timeout=300)",
    "[2027-01-02 03:04:05 TP0] Decode transfer failed for request rank=0 with exception KVTransferError()",
    "I0102 03:04:05.678901 10 engine.cpp:4] Sync batch data transfer timeout after 31000000000ns",
    "WARNING 01-02 03:04:05 [nixl.py:1] Releasing expired KV blocks for request c-1",
    'INFO:     192.0.2.9:1 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error',
    "Terminated",
], ids=lambda line: line[-24:])
def test_lost_work_is_no_pass_whatever_its_level_and_whatever_follows(railcheck, line):
    [finding] = explain(railcheck, f"{SERVING}{line}\n{ANSWER}").expect(3).problems
    assert line[-10:] in finding["observed"]
    explain(railcheck, f"{SERVING}INFO:     Shutting down\n{line}\n").expect(0)


@pytest.mark.parametrize("line", [
    "[W102 03:04:05.6 TCPStore.cpp:1] [c10d] recvValue failed on SocketImpl(fd=3): Connection reset by peer",
    "INFO 01-02 03:04:05 [shm.py:1] No available shared memory broadcast block found in 60 seconds.",
    "[2027-01-02 03:04:05 TP0] Request 7 timed out in the queue",
    "[2027-01-02 03:04:05] The scheduler hit an exception",
    "WARNING 01-02 03:04:05 [client.py:1] Transfer failed, retrying in 2 s",
    'INFO:     192.0.2.9:1 - "POST /generate HTTP/1.1" 503 Service Unavailable',
], ids=lambda line: line[-24:])
def test_a_failure_below_the_error_level_needs_work_to_follow_it(railcheck, line):
    [finding] = explain(railcheck, f"{SERVING}{line}\n{PROBE}").expect(3).problems
    assert line[-10:] in finding["observed"]
    explain(railcheck, f"{SERVING}{line}\n{ANSWER}").expect(0)


@pytest.mark.parametrize("line", ["DeepEP timeout for combine receive, rank 3",
                                  "DeepEP combine RDMA receiver timeout, channel: 3"])
def test_deepeps_timeouts_fail(railcheck, line):
    explain(railcheck, f"{SERVING}{line}\n").expect(1).finding("log.timeout", "fail")


def test_a_server_that_survives_an_exception_is_not_called_dead(railcheck):
    log = SERVING + TRACEBACK + 'ValueError: too long\nINFO: 192.0.2.9:1 - "POST /v1 HTTP/1.1" 200 OK\n'
    explain(railcheck, log).expect(3).finding("log.python", "warn")
    explain(railcheck, log.replace("ValueError", "StoreError")).expect(3).finding("log.crash", "warn")


@pytest.mark.parametrize("chatter", [
    "INFO 01-02 03:04:05 [core.py:7] config: on_error='abort', error_rate=0.0",
    "INFO 01-02 03:04:05 [logger.py:4] Received request c-1: prompt: 'NCCL error: Segmentation fault'",
    "WARNING 01-02 03:04:05 [ops.py:2] " + TRACEBACK.replace("\n", "\nWARNING 01-02 03:04:05 [ops.py:2] ")
    + "ImportError: no flash_attn",
    "/app/x.py:3: UserWarning: Failed to load the image extension: OSError: no such file",
    "E0000 00:00:1.5 17 cuda_dnn.cc:8] Unable to register cuDNN factory: Attempting to register factory for "
    "plugin cuDNN when one has already been registered",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING=1\nNCCL_DEBUG=ERROR\nlog_level: ERROR\nerror_file: None",
    "SymbolError: 0\nerrors: 0\nERROR: 0\nOOMKilled: false\nstep 9 relative error: 0.003",
    "server  | WARNING 01-02 03:04:05 [ops.py:2] ImportError: no flash_attn",
    "worker finished with exit code 0",
    "[2027-01-02 03:04:05] server_args=ServerArgs(watchdog_timeout=300, dist_timeout=None)\ntimeout: 300",
    "requests failed: 0\n12 passed, 0 failed",
    "WARNING 01-02 03:04:05 [ops.py:2] The fused kernel failed to load; falling back to Triton",
    "Attempt 1 failed: Connection refused. Retrying\nConnected to the store",
    "The download timed out\nstep 9 loss 1.2",
    "[2027-01-02 03:04:05] Health check failed.\n" + PROBE,
    PROBE.replace("200 OK", "503 Service Unavailable") + PROBE,
    "Installing a signal handler for SIGSEGV",
    "gpu-1:7:9 [0] NCCL INFO comm 0x1 rank 0 nranks 16 - Abort COMPLETE",
    "Failed to find a cache\nINFO 01-02 03:04:05 [core.py:7] compiling",
    "Exception ignored in: <function Pool.__del__>\n" + TRACEBACK + "TypeError: 'NoneType' is not callable",
    "INFO:     Shutting down\nERROR:    " + TRACEBACK + "asyncio.exceptions.CancelledError\nexit code 143",
    TRACEBACK + "KeyboardInterrupt",
], ids=lambda chatter: chatter[-24:])
def test_a_healthy_log_stays_quiet(railcheck, chatter):
    run = explain(railcheck, SERVING + chatter + "\n").expect(0)
    assert not run.problems and run.finding("log.errors", "pass")


def test_a_crash_after_a_known_error_is_its_aftermath(railcheck):
    [finding] = explain(railcheck, READY + RETRY + "\nAborted (core dumped)\n").expect(1).problems
    assert finding["check"] == "log.retry-exceeded" and "core dumped" in finding["consequence"]


@pytest.mark.parametrize("log", [
    START,
    "NCCL version 2.28.3+cuda13.0\nloading weights\n",
    READY + "gpu-2:7:9 [0] NCCL INFO ncclCommInitRank comm 0x1 rank 8 nranks 16 - Init START\n",
    READY + "gpu-1:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB : mlx5_0:1 Got async event : port error\n",
    READY + "gpu-1:7:9 [0] init.cc:1 NCCL WARN something new\n",
], ids=["set-up", "version", "hung host", "port error", "new warning"])
def test_a_log_must_show_that_the_job_went_on(railcheck, log):
    explain(railcheck, log).expect(3).finding("log.errors", "unknown")
    explain(railcheck, log + SERVING).expect(0)


ABORTED = "gpu-1:7:9 [0] NCCL INFO comm 0x1 rank 0 nranks 16 - Abort COMPLETE\n"


@pytest.mark.parametrize("line", ["Start training for 900 steps", "INFO 01-02 03:04:05 Starting training",
                                  "[before the start of training step] datetime: 2027-01-02 03:04:05"])
@pytest.mark.parametrize("ending", ["", ABORTED * 2000], ids=["silence", "shutdown"])
def test_a_training_that_prints_nothing_after_its_start_is_no_pass(railcheck, line, ending):
    start = READY + "loading\n" * 2000 + line + "\n"
    finding = explain(railcheck, start + ending).expect(3).finding("log.errors", "unknown")
    assert "line 2005" in finding["summary"]
    explain(railcheck, start + "step 1 loss 9.1\n" + ending).expect(0)


@pytest.mark.parametrize("line, code", [("Total time since the start of training: 3h", 0),
                                        ("Restart training from a checkpoint with --resume", 0),
                                        ("WARNING: Training done for 0 steps, worker failed", 3),
                                        ("RuntimeError: bad token (EE) in input", 1)])
def test_a_last_line_counts_by_what_it_means(railcheck, line, code):
    explain(railcheck, READY + line + "\n").expect(code)


@pytest.mark.parametrize("log", [READY, READY + ABORTED, READY + "step 1 loss 9.1\n" + ABORTED],
                         ids=["set-up", "shutdown", "steps"])
def test_a_log_that_does_not_show_the_jobs_end_says_so(railcheck, log):
    [note] = explain(railcheck, log).expect(0).findings("log.errors")
    assert note["status"] == "info" and "line 4" in note["consequence"] and "standard error" in note["fix"]
    for end in ("Training complete\n", ANSWER):
        explain(railcheck, log + end + ABORTED).expect(0).finding("log.errors", "pass")


def each(form):
    return lambda lines: "".join(form(line) + "\n" for line in lines)


def loki(lines):
    values = [[str(10**18 + i), line] for i, line in enumerate(lines)][::-1]
    return {"status": "success", "data": {"resultType": "streams", "result": [{"values": values}]}}


WRAPPERS = {
    "docker": each(lambda line: json.dumps({"log": line + "\n", "stream": "stdout"})),
    "cri": each(lambda line: f"2027-01-02T03:04:05.678Z stderr P {line[:7]}\n"
                             f"2027-01-02T03:04:05.679Z stderr F {line[7:]}"),
    "journal": each(lambda line: json.dumps({"_PID": "7", "MESSAGE": line})),
    "journal bytes": each(lambda line: json.dumps({"MESSAGE": list(f"\x1b[1m{line}".encode())})),
    "journal text": each(lambda line: f"Jan 02 03:04:05 gpu-1 vllm[7]: {line}"),
    "logcli": each(lambda line: json.dumps({"labels": {"app": "a"}, "line": line})),
    "docker in logcli": each(lambda line: json.dumps({"line": json.dumps({"log": line + "\n"})})),
    "loki": lambda lines: json.dumps(loki(lines)),
    "gzip": lambda lines: b"".join(gzip.compress(line.encode() + b"\n") for line in lines),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("text", [SERVING, READY + RETRY, READY + TRACEBACK + "KeyError: 'x'",
                                  "\n".join([*HEADING, "65536 5000 0.00 45.1 0.08"])],
                         ids=["healthy", "error", "crash", "perftest"])
def test_a_wrapped_log_gives_the_plain_result(railcheck, wrapper, text):
    plain = explain(railcheck, text)
    assert explain(railcheck, WRAPPERS[wrapper](text.splitlines())).expect(plain.code).findings() == (
        plain.findings())


def test_indented_records_are_read_once(railcheck):
    lines = (READY + RETRY).splitlines()
    for text in (json.dumps(loki(lines), indent=2), json.dumps([{"line": x} for x in lines], indent=2),
                 "\n".join(json.dumps({"_PID": "7", "MESSAGE": x}, indent=2) for x in lines)):
        [finding] = explain(railcheck, text).expect(1).problems
        assert finding["observed"].endswith("hca mlx5_6") and "such lines" not in finding["consequence"]


def test_a_wrapper_that_is_cut_off_is_no_pass(railcheck):
    packed = gzip.compress((SERVING * 2000).encode())
    explain(railcheck, packed).expect(0)
    docker = WRAPPERS["docker"]((SERVING + "loading").splitlines())
    for data, words in ((packed[:-9], "cut off"), (packed[:-8] + bytes(8), "damaged"),
                        (docker[:-9], "cut off")):
        assert words in explain(railcheck, data).expect(3).json["unverified"][0]


@pytest.mark.parametrize("label", ["", "gpu-1: "])
@pytest.mark.parametrize("before", ["WARN", "RN NET", "pletion", "with", "2 opcode", "hca"])
def test_a_folded_error_is_read_whole(railcheck, label, before):
    at = RETRY.index(before)
    [finding] = explain(railcheck, f"{READY}{label}{RETRY[:at]}\n{label}{RETRY[at:]}\nbye\n").problems
    assert (finding["check"], finding["subject"]) == ("log.retry-exceeded", "mlx5_6")
    assert "bye" not in finding["observed"]


def interleaved(label):
    def paste(outputs):
        return "".join(label(n) + lines[i] + "\n" for i in range(9) for n, lines in enumerate(outputs)
                       if i < len(lines))
    return paste


def blocks(rule, title):
    return lambda outputs: "".join("\n".join([rule, title.format(n), rule, *lines, ""])
                                   for n, lines in enumerate(outputs))


PASTES = {
    "pdsh": (interleaved("gpu-{}: ".format), "gpu-{}"),
    "srun": (interleaved(" {}: ".format), "rank {}"),
    "mpirun": (interleaved("[1,{}]<stdout>:".format), "rank {}"),
    "kubectl": (interleaved("[pod/bench-{}/main] ".format), "bench-{}"),
    "dshbak": (blocks("-" * 16, "gpu-{}"), "gpu-{}"),
    "clush": (blocks("-" * 15, "gpu-{} (1)"), "gpu-{}"),
}


@pytest.mark.parametrize("options", [(), ("--expect-gbps", 390)])
@pytest.mark.parametrize("form", PASTES)
def test_each_host_is_judged_on_its_own(railcheck, form, options):
    paste, name = PASTES[form]

    def run(*rates):
        return explain(railcheck, paste([HEADING + [f"65536 5000 0.00 {gbps} 0.7"] * bool(gbps)
                                         for gbps in rates]), *options)

    assert not run(391, 385, 390, 388).expect(0).problems
    for rates, slow in (((391, 45, 390, 388), [1]), ((196, 196, 390, 196), [0, 1, 3])):
        assert sorted(f["target"] for f in run(*rates).expect(1).problems) == [name.format(n) for n in slow]
    if not options:
        assert [f["status"] for f in run(391, 45, 45, 45, 45).expect(0).problems] == ["warn"] * 4
    assert run(391, 390, None, 388).expect(3).finding("explain.cut-off")["target"] == name.format(2)


@pytest.mark.parametrize("line", ["* Waiting for client to connect... *", "Welcome to gpu-1"])
def test_a_host_without_a_result_is_no_pass(railcheck, line):
    text = PASTES["pdsh"][0]([[*HEADING, "65536 5000 0.00 391 0.7"], [line]])
    assert explain(railcheck, text).expect(3).finding("explain.cut-off")["target"] == "gpu-1"


@pytest.mark.parametrize("log", [ANSWER, "INFO 01-02 03:04:05 [core.py:7] Initializing a V1 LLM engine\n"])
def test_a_servers_log_without_a_librarys_line_is_known_but_is_no_pass(railcheck, log):
    assert "no line of NCCL" in explain(railcheck, log).expect(3).json["unverified"][0]


def test_a_request_for_a_model_that_is_not_served_is_no_error_of_the_job(railcheck):
    refusal = "ERROR 01-02 03:04:05 [chat.py:7] Error with model error='no such model' code=404\n"
    assert not explain(railcheck, SERVING + refusal + ANSWER).expect(0).problems


STEP = " iteration 20/ 20 | consumed samples: 640 | lm loss: 7.1\n"
RETRIES = "gpu-2:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion with error 12, opcode 1, len 0\n"
TIME_LIMIT = "slurmstepd: error: *** JOB 8 ON gpu-1 CANCELLED AT 2027-01-02T03:04:05 DUE TO TIME LIMIT ***\n"


@pytest.mark.parametrize("log, check", [
    (RETRIES + TIME_LIMIT, "log.retry-exceeded"),
    (RETRIES + STEP + TIME_LIMIT, "log.scheduler"),
    (TIME_LIMIT + RETRIES, "log.scheduler"),
], ids=["hung", "went on", "torn down"])
def test_a_time_limit_is_the_cause_unless_the_job_hung_on_an_error(railcheck, log, check):
    assert [each["check"] for each in explain(railcheck, READY + log).expect(1).problems] == [check]


@pytest.mark.parametrize("noise", ["fatal: not a git repository (or any of the parent directories): .git",
                                   "slurmstepd: error: couldn't chdir to `/a': going to /tmp instead"])
def test_training_steps_show_that_a_job_ran_after_the_usual_noise(railcheck, noise):
    start = f"NCCL version 2.28.9+cuda13.0\n{noise}\n"
    assert not explain(railcheck, start + STEP).expect(0).problems
    explain(railcheck, start).expect(3)
