#include "base/codec.h"
#include "base/text.h"
#include "model/command_line.h"
#include "model/host_json.h"
#include "unit/target/collect/tree.h"

namespace railcheck::collect {
namespace {

struct Spawned {
  int pid = 0;
  int parent = 0;
  Strings argv;
  Strings environment;
  int session = 1;
  std::string mounts = "mnt:[1]";
  std::string root = "8:1 /";
};

void add_process(const Tree& tree, const Spawned& process) {
  tree.add(fmt::format("proc/{}", process.pid),
           {{"stat", fmt::format("{0} (a) b) S {1} 1 {2} 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 {0}00 0\n",
                                 process.pid, process.parent, process.session)},
            {"cmdline", nul_terminated(process.argv)},
            {"environ", nul_terminated(process.environment)},
            {"mountinfo", fmt::format("{0} 1 {1} / rw - ext4 a rw\n9{0} {0} 0:9 / /tmp rw - tmpfs b rw\n",
                                      process.pid, process.root)},
            {"ns/mnt", "-> " + process.mounts}});
}

Workload workload_among(const std::vector<Spawned>& processes, const WorkloadChoice& choice = {}) {
  const Tree tree({{"proc/self/environ", nul_terminated({"NCCL_DEBUG=own"})}});
  for (const Spawned& process : processes) add_process(tree, process);
  return tree.host(choice).workload;
}

// Each process below says in NCCL_DEBUG who it is.
std::string whose(const Workload& workload) {
  const std::string* value = lookup(workload.variables.or_empty(), "NCCL_DEBUG");
  return value == nullptr ? std::string(state_of(workload.variables)) : *value;
}

Strings overwritten() { return Strings(40); }

Workload workload_with(const Tree& tree, const Strings& environment) {
  tree.write("proc/self/environ", nul_terminated(environment));
  return tree.host().workload;
}

Strings config_paths(const Workload& workload) {
  Strings paths;
  for (const ConfigFile& file : workload.config_files) paths.push_back(file.path);
  return paths;
}

TEST(CommandLine, RecognisesServersAndNotTheirLookAlikes) {
  EXPECT_EQ(server_name({"/opt/venv/bin/python3", "/opt/venv/bin/vllm", "serve", "m"}), "vllm");
  EXPECT_EQ(server_name({"python", "-u", "-m", "vllm.entrypoints.openai.api_server"}), "vllm");
  EXPECT_EQ(server_name({"python3.12", "-m", "sglang.launch_server"}), "sglang");
  EXPECT_EQ(server_name({"vllm serve m"}), "vllm");
  EXPECT_EQ(server_name({"/tools/railcheck", "check", "--hold=5m", "--", "/app/start"}), "start");
  EXPECT_EQ(server_name({"railcheck", "check", "--", "vllm", "--hold"}), "");
  EXPECT_EQ(server_name({"sh", "-c", "vllm"}), "");
  EXPECT_EQ(server_name({"bash", "-ec", "vllm serve m"}), "");
  EXPECT_EQ(server_name({"tail", "-f", "vllm"}), "");
  EXPECT_EQ(server_name({"python", "/usr/bin/vllm", "bench", "serve"}), "");
  EXPECT_EQ(server_name({"python", "-m", "sglang.bench_serving"}), "");
  EXPECT_EQ(server_name({"python", "-m", "pip", "install", "vllm"}), "");
}

TEST(CommandLine, HintsComeFromOptionsAndNotFromNames) {
  EXPECT_EQ(command_hints({"python3", "-m", "dynamo.vllm", "--model", "m"}), Strings{"dynamo"});
  EXPECT_EQ(command_hints({"vllm", "serve", "--kv-transfer-config", R"({"kv_connector":"NixlConnector"})"}),
            Strings{"nixl"});
  EXPECT_EQ(
      command_hints({"sh", "-c", "exec vllm serve m --all2all-backend=deepep_low_latency -dp 16 -dpl 8"}),
      (Strings{"deepep", "deepep-low-latency", "multi-node"}));
  EXPECT_EQ(command_hints(
                {"python", "-m", "sglang.launch_server", "--disaggregation-mode", "decode", "--nnodes", "2"}),
            (Strings{"mooncake", "multi-node"}));
  EXPECT_EQ(command_hints({"vllm", "serve", "team/nixl-deepep-mooncake", "--nnodes", "1", "-dp", "8"}),
            Strings());
}

TEST(CommandLine, NamesTheConnectorAndItsOptions) {
  const auto vllm = [](const std::string& config) {
    return command_hints({"vllm", "serve", "--kv-transfer-config", config});
  };
  EXPECT_EQ(
      vllm(R"({"kv_connector": "NixlConnector", "kv_connector_extra_config": {"backends": ["LIBFABRIC"]}})"),
      (Strings{"nixl", "nixl-libfabric"}));
  EXPECT_EQ(
      vllm(R"({"kv_connector":"NixlConnector","kv_buffer_device":"cpu","x":{"backends":["UCX","GDS"]}})"),
      (Strings{"nixl", "kv-on-cpu"}));
  EXPECT_EQ(vllm(R"({"kv_connector":"NixlConnector","kv_buffer_device":"cuda"})"), Strings{"nixl"});
  EXPECT_EQ(vllm(R"({"kv_connector":"MoRIIOConnector"})"), Strings{"mori"});
  EXPECT_EQ(vllm(R"({"kv_connector":"LMCacheConnectorV1"})"), Strings{"other-connector"});
  EXPECT_EQ(command_hints({"vllm", "serve", "--kv-transfer-config.kv_connector=NixlConnector",
                           "--kv-transfer-config.kv_connector_extra_config.backends+", "UCCL",
                           "--enable-sleep-mode"}),
            (Strings{"nixl", "nixl-other", "cumem-allocator"}));
}

TEST(CommandLine, GivesOnlyAPlainListOfDevices) {
  const auto hint = [](const std::string& value) {
    return command_hints({"sh", "-c", "sglang --disaggregation-ib-device" + value + " --port 1"}).at(0);
  };
  EXPECT_EQ(hint(" mlx5_0,roceP2p1"), "ib-device=mlx5_0,roceP2p1");
  EXPECT_EQ(hint("='mlx5_0'"), "ib-device=mlx5_0");
  EXPECT_EQ(hint(" /etc/private/map.json"), "ib-device=");
  EXPECT_EQ(hint(R"( '{"0":"mlx5_0"}')"), "ib-device=");
}

TEST(CommandLine, NamesDeepEpsKernels) {
  const auto sglang = [](const std::string& flags) {
    return command_hints({"sh", "-c", "python -m sglang.launch_server " + flags});
  };
  EXPECT_EQ(command_hints({"vllm", "serve", "--all2all-backend", "deepep_high_throughput"}),
            (Strings{"deepep", "deepep-normal"}));
  EXPECT_EQ(command_hints({"vllm", "serve", "--all2all-backend", "deepep_v2"}),
            (Strings{"deepep", "deepep-v2"}));
  EXPECT_EQ(command_hints({"vllm", "serve", "--all2all-backend", "deepep_v3"}), Strings{"deepep"});
  EXPECT_EQ(command_hints({"vllm", "serve", "--all2all-backend", "mori_low_latency"}), Strings{"mori-ep"});
  EXPECT_EQ(sglang("--moe-a2a-backend deepep"), (Strings{"deepep", "deepep-low-latency"}));
  EXPECT_EQ(sglang("--enable-deepep-moe --deepep-mode normal"), (Strings{"deepep", "deepep-normal"}));
  EXPECT_EQ(sglang("--moe-a2a-backend deepep_v2"), (Strings{"deepep", "deepep-v2"}));
}

TEST(WorkloadProcess, TheServerOutranksItsEntrypointItsWorkersAndAnExecShell) {
  const Workload workload =
      workload_among({{1, 0, {"sh", "-c", "export X=1; vllm serve m"}, {"NCCL_DEBUG=entry"}},
                      {7, 1, {"python3", "/usr/bin/vllm", "serve"}, {"NCCL_DEBUG=server"}},
                      {9, 7, {"VLLM::EngineCore"}, overwritten()},
                      {20, 0, {"sh"}, {"NCCL_DEBUG=exec"}, 20}});
  EXPECT_EQ(whose(workload), "server");
  EXPECT_EQ(workload.origin, WorkloadOrigin::serving_process);
  EXPECT_EQ(workload.pid, 7);
  EXPECT_EQ(workload.program, "vllm");
}

TEST(WorkloadProcess, ARetitledWorkerLeadsToItsNearestIntactAncestor) {
  const std::vector<Spawned> processes{{1, 0, {"systemd"}, {"NCCL_DEBUG=init"}},
                                       {7, 1, {"python3", "app.py"}, {"NCCL_DEBUG=app"}},
                                       {8, 7, {"VLLM::EngineCore"}, overwritten()},
                                       {9, 8, {"VLLM::Worker_TP0"}, overwritten()},
                                       {10, 1, {"VLLM::Worker_TP1"}, overwritten()}};
  EXPECT_EQ(whose(workload_among(processes)), "app");
  EXPECT_EQ(whose(workload_among(processes, {.pid = 9})), "app");
  EXPECT_EQ(whose(workload_among(processes, {.pid = 10})), "unseen");
  EXPECT_EQ(whose(workload_among(
                {{1, 0, {"sh", "run.sh"}, {"PATH=/bin"}}, {8, 1, {"VLLM::APIServer"}, overwritten()}})),
            "unseen");
}

TEST(WorkloadProcess, OnlyInAPodDoesTheMainProcessStandIn) {
  const std::vector<Spawned> processes{{1, 0, {"tini", "--", "/start.sh"}, {"NCCL_DEBUG=spec"}},
                                       {2, 1, {"/bin/bash", "/start.sh"}, {"NCCL_DEBUG=spec"}},
                                       {3, 2, {"/app/server"}, {"NCCL_DEBUG=exported"}},
                                       {4, 2, {"sleep", "5"}, {"NCCL_DEBUG=idle"}},
                                       {5, 3, {"/app/helper"}, {"NCCL_DEBUG=helper"}},
                                       {20, 0, {"sh"}, {"NCCL_DEBUG=exec"}, 20}};
  EXPECT_EQ(whose(workload_among(processes, {.in_pod = true})), "exported");
  EXPECT_EQ(whose(workload_among(processes)), "own");
}

TEST(WorkloadProcess, WhatAnExecShellLeftBehindIsNotTheWorkload) {
  EXPECT_EQ(whose(workload_among({{1, 0, {"sh", "-c", "..."}, {"NCCL_DEBUG=spec"}},
                                  {2, 1, {"sleep", "infinity"}, {"NCCL_DEBUG=exported"}},
                                  {30, 1, {"iperf3"}, {"NCCL_DEBUG=orphan"}, 20}},
                                 {.in_pod = true})),
            "exported");
}

TEST(WorkloadProcess, AHostLeavesItsContainersServersAlone) {
  for (const char* root : {"0:77 /", "8:1 /var/lib/containers/1"}) {
    const std::vector<Spawned> processes{
        {1, 0, {"systemd"}, {}}, {50, 1, {"vllm", "serve"}, {"NCCL_DEBUG=container"}, 50, "mnt:[2]", root}};
    EXPECT_EQ(whose(workload_among(processes)), "own");
    EXPECT_EQ(whose(workload_among(processes, {.pid = 50})), "container");
  }
}

TEST(WorkloadProcess, AServiceWithMountsOfItsOwnIsNoContainer) {
  EXPECT_EQ(whose(workload_among({{1, 0, {"systemd"}, {}},
                                  {50, 1, {"vllm", "serve"}, {"NCCL_DEBUG=service"}, 50, "mnt:[2]"}})),
            "service");
}

TEST(WorkloadProcess, TheGateAndAnEnvFileOutrankARunningServer) {
  const std::vector<Spawned> processes{{7, 0, {"vllm", "serve"}, {"NCCL_DEBUG=server", "UCX_TLS=tcp"}}};
  const Workload gate =
      workload_among(processes, {.own = true, .command = {"sglang", "serve", "--nnodes=2"}});
  EXPECT_EQ(whose(gate), "own");
  EXPECT_EQ(gate.program, "sglang");
  EXPECT_EQ(gate.hints, Strings{"multi-node"});
  const Workload replaced = workload_among(processes, {.environment = Environment{{"NCCL_DEBUG", "file"}}});
  EXPECT_EQ(replaced.variables.or_empty(), (Environment{{"NCCL_DEBUG", "file"}}));
  EXPECT_EQ(replaced.origin, WorkloadOrigin::env_file);
}

TEST(WorkloadProcess, AGatesCommandMayChangeItsEnvironment) {
  const auto gate = [](const Strings& command) {
    return workload_among({}, {.own = true, .command = command});
  };
  EXPECT_EQ(whose(gate({"/usr/bin/env", "-C", "/", "A=1", "NCCL_DEBUG=set", "vllm"})), "set");
  for (const char* option : {"-i", "-uNCCL_DEBUG", "--unset=NCCL_DEBUG"})
    EXPECT_EQ(gate({"env", option, "vllm"}).variables.or_empty(), Environment{}) << option;
  EXPECT_EQ(gate({"env", "NCCL_A=1", "./start"}).program, "start");
  EXPECT_FALSE(gate({"env", "NCCL_A=1", "sh", "-c", "echo $NCCL_A; A=1 train nccl_a=1"}).caveat);
  const Workload script = gate({"sh", "-c", "export NCCL_DEBUG=hunter2; vllm serve"});
  EXPECT_EQ(script.caveat, "the command itself sets NCCL_DEBUG, which was not judged");
  EXPECT_EQ(script.variables.or_empty(), Environment{});
  EXPECT_EQ(whose(gate({"sh", "-c", "export NCCL_DEBUG=${NCCL_DEBUG:-x}; vllm serve"})), "own");
  EXPECT_EQ(whose(workload_among(
                {{7, 0, {"railcheck", "check", "--hold=5m", "--", "env", "NCCL_DEBUG=held", "vllm"}, {}}})),
            "held");
}

TEST(WorkloadProcess, HidepidMayHideAnotherUsersServer) {
  const Tree tree({{"proc/self/mountinfo", "22 1 0:5 / /proc rw - proc proc rw,hidepid=invisible\n"}});
  EXPECT_TRUE(contains(tree.host().workload.caveat.value_or(""), "hidepid"));
  EXPECT_FALSE(tree.host({.own = true}).workload.caveat);
  add_process(tree, {1, 0, {"systemd"}, {}});
  EXPECT_FALSE(tree.host().workload.caveat);
  EXPECT_FALSE(workload_among({}).caveat);
}

TEST(WorkloadProcess, OnlyAKernelThreadsChildrenArePassedOver) {
  const Tree tree({{"proc/2/task/2/children", "7 "}});
  add_process(tree, {2, 1, {"sh", "run.sh"}, {}});
  add_process(tree, {7, 2, {"vllm", "serve"}, {"NCCL_DEBUG=server"}});
  EXPECT_EQ(whose(tree.host().workload), "server");
}

TEST(WorkloadProcess, AProcessThatIsNotThereIsAnError) {
  const Tree tree;
  EXPECT_EQ(read_host(tree.path(), {.pid = 4242}).error().message, "there is no process 4242");
}

TEST(Workload, NoSecretLeaves) {
  const Tree tree(
      {{"etc/nccl.conf",
        "HF_TOKEN=hunter2\n# hunter2\nNCCL_IB_TC=106 # hunter2\nexport NCCL_IB_SL=1 HF_TOKEN=hunter2\n"
        "NCCL_A=1\rHF_TOKEN=hunter2\nNCCL_API_KEY=hunter2\n"}});
  add_process(
      tree, {7, 0, {"vllm", "serve", "--api-key", "hunter2"}, {"HF_TOKEN=hunter2", "VLLM_API_KEY=hunter2"}});
  add_process(tree, {8, 0, {"server --api-key hunter2"}, {}});
  add_process(tree, {9, 0, {"server --key-file=/run/hunter2"}, {}});
  for (const int pid : {7, 8, 9}) EXPECT_FALSE(contains(to_json(tree.host({.pid = pid})), "hunter2")) << pid;
  EXPECT_EQ(tree.host().workload.config_files.at(0).lines.or_empty().size(), 3U);
}

TEST(Workload, NoSecretLeavesOnABrokenLineOrInAUrl) {
  const Tree tree({{"etc/nccl.conf",
                    "NCCL_IB_TC: 106 # hunter2\nNCCL_IB_SL 1 HF_TOKEN=hunter2\nNCCL_A #hunter2=1\n"
                    "NCCL_B=https://me:hunter2@a/b\n"},
                   {"etc/ucx/ucx.conf", "[Grace]\nCPU model = Grace # hunter2\nUCX_TLS=rc ; hunter2\n"}});
  const Workload workload = workload_with(
      tree, {"NIXL_ETCD_ENDPOINTS=http://me:hunter2@a:2379,http://me:@hunter2/@b:2379,http://c:2379",
             "NIXL_STORE=https://a/b?sig=hunter2", "UCX_TLS=^tcp,a@b?"});
  EXPECT_FALSE(contains(to_json(workload), "hunter2")) << to_json(workload);
  EXPECT_EQ(
      workload.variables.or_empty(),
      (NameMap<std::string>{{"NIXL_ETCD_ENDPOINTS", "http://...@a:2379,http://...@b:2379,http://c:2379"},
                            {"NIXL_STORE", "https://a/b?..."},
                            {"UCX_TLS", "^tcp,a@b?"}}));
  EXPECT_EQ(workload.config_files.at(0).lines.or_empty().at(0).text, "NCCL_IB_TC: 106 #");
  EXPECT_EQ(workload.config_files.at(1).lines.or_empty().at(1).text, "CPU model = Grace");
}

TEST(Workload, ReadsLimitsCapabilitiesAndSharedMemory) {
  const Tree tree({{"dev/infiniband/uverbs0", ""}, {"dev/gdrdrv", ""}, {"dev/sda", ""}});
  tree.add("proc/self", {{"limits",
                          "Max open files            1024                 524288               files\n"
                          "Max locked memory         unlimited            unlimited            bytes\n"},
                         {"status", "Uid:\t0\t1000\t0\t0\nCapEff:\t0000000000004000\n"},
                         {"mountinfo",
                          "1 0 0:1 / /dev/shm rw - tmpfs shm rw,size=65536k\n"
                          "2 1 0:2 / /dev/shm rw - tmpfs tmpfs rw,size=1048576k,inode64\n"}});
  const Workload workload = tree.host().workload;
  EXPECT_TRUE(workload.memlock_bytes.is(kUnlimited));
  EXPECT_TRUE(workload.open_files.is(1024));
  EXPECT_TRUE(workload.open_files_hard.is(524288));
  EXPECT_TRUE(workload.uid.is(1000));
  EXPECT_TRUE(workload.ipc_lock.is(true));
  EXPECT_TRUE(workload.shm_bytes.is(kGiB));
  EXPECT_EQ(workload.device_nodes.or_empty(), (Strings{"gdrdrv", "infiniband/uverbs0"}));
  tree.write("proc/self/uid_map", "         0     100000      65536\n");
  EXPECT_TRUE(tree.host().workload.ipc_lock.is(false));
}

TEST(ConfigFiles, KeepBrokenLinesAsWritten) {
  const Tree tree(
      {{"etc/nccl.conf", "#NCCL_A=1\nexport NCCL_IB_TC=106\n\nNCCL_IB_HCA = mlx5\r\nNCCL_B=\"x\""}});
  EXPECT_EQ(to_json(tree.host().workload.config_files.at(0).lines.or_empty()),
            R"([{"number":2,"text":"export NCCL_IB_TC=106"},{"number":4,"text":"NCCL_IB_HCA = mlx5\r"},)"
            R"({"number":5,"text":"NCCL_B=\"x\""}])");
}

TEST(ConfigFiles, NcclsVersionDecidesWhichAreRead) {
  const auto paths = [](const std::string& version, const Strings& environment) {
    const Tree tree({{"proc/self/status", "Uid:\t7\t7\n"},
                     {"etc/passwd", "app:x:7:7::/account:/bin/sh\n"},
                     {"etc/nccl.conf", ""},
                     {"account/.nccl.conf", ""},
                     {"home/.nccl.conf", ""},
                     {"named.conf", ""},
                     {"usr/lib64/libnccl.so." + version, ""}});
    return config_paths(workload_with(tree, environment));
  };
  EXPECT_EQ(paths("2.30.7", {"HOME=/home"}), (Strings{"/home/.nccl.conf", "/etc/nccl.conf"}));
  EXPECT_EQ(paths("2.28.9", {"HOME=/home"}), (Strings{"/account/.nccl.conf", "/etc/nccl.conf"}));
  EXPECT_EQ(paths("2", {"HOME=/home"}),
            (Strings{"/home/.nccl.conf", "/account/.nccl.conf", "/etc/nccl.conf"}));
  EXPECT_EQ(paths("2.23.4", {"NCCL_CONF_FILE=/named.conf"}), (Strings{"/named.conf", "/etc/nccl.conf"}));
  EXPECT_EQ(paths("2.9.9", {"NCCL_CONF_FILE=/named.conf"}),
            (Strings{"/account/.nccl.conf", "/etc/nccl.conf"}));
}

TEST(ConfigFiles, UcxReadsFiveFolders) {
  const Tree tree({{"opt/ucx/lib/libucp.so.0", ""}, {"proc/self/cwd", "-> /work"}});
  const Strings expected{"/etc/ucx/ucx.conf", "/opt/ucx/etc/ucx/ucx.conf", "/home/ucx.conf", "/conf/ucx.conf",
                         "/work/ucx.conf"};
  for (const std::string& path : expected)
    tree.write(path.substr(1), "[Grace]\nCPU model=Grace\nUCX_TLS=rc\nX=1\n");
  const Workload workload =
      workload_with(tree, {"HOME=/home", "UCX_CONFIG_DIR=/conf", "LD_LIBRARY_PATH=/opt/ucx/lib"});
  EXPECT_EQ(config_paths(workload), expected);
  EXPECT_EQ(workload.config_files.at(0).lines.or_empty().size(), 3U);
}

TEST(TopologyFile, GivesEachDeviceItsSwitchesAndNode) {
  const std::string xml = R"(<system version="1"><!-- <pci busid="0009:00:00.0"/> -->
    <cpu affinity="ff" numaid='1'><pci busid="ffff:ff:01.0" class="0x060400">
      <pci link_width="16" busid="000A:00:00.0"><gpu dev="0"/></pci> <pci busid="0101:00:00.0"/>
    </pci></cpu></system>)";
  const Tree tree({{"etc/nccl.conf", "NCCL_TOPO_FILE=/opt/topo.xml\n"},
                   {"opt/topo.xml", xml},
                   {"opt/cut.xml", xml.substr(0, 200)}});
  EXPECT_EQ(to_json(workload_with(tree, {}).topology_file.or_empty().devices),
            R"([{"address":"000a:00:00.0","switches":["ffff:ff:01.0"],"numa_node":1},)"
            R"({"address":"0101:00:00.0","switches":["ffff:ff:01.0"],"numa_node":1}])");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_TOPO_FILE=/opt/cut.xml"}).topology_file), "failed");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_TOPO_FILE=/opt/none.xml"}).topology_file), "failed");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_TOPO_FILE=/not/kept.xml"}).topology_file), "unseen");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_TOPO_FILE="}).topology_file), "absent");
}

TEST(GraphFile, CountsTheDevicesThatItsChannelsName) {
  const Tree tree({{"opt/graph.xml", R"(<graphs><graph id="0">
    <channel><net dev="0"/><gpu dev="0"/><gpu dev="1"/><net dev="0"/></channel>
    <channel><net dev="0"/><gpu dev="1"/><gpu dev="0"/><net dev="0"/></channel></graph></graphs>)"}});
  EXPECT_EQ(to_json(workload_with(tree, {"NCCL_GRAPH_FILE=/opt/graph.xml"}).graph_file.or_empty()),
            R"({"gpus":2,"nics":1})");
  EXPECT_EQ(workload_with(tree, {"NCCL_GRAPH_FILE=/opt/old.xml"}).graph_file.gap().reason,
            "it does not exist");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_GRAPH_FILE=/not/kept.xml"}).graph_file), "unseen");
}

TEST(Libraries, AreFoundWhereTheirUsersAreBuiltToLook) {
  const std::string site = "usr/lib/python3/dist-packages/";
  const Tree tree({{"usr/lib64/libnccl-net.so", ""},
                   {"opt/amazon/efa/lib/libfabric.so.1", ""},
                   {"opt/nvshmem/lib/libnvshmem_host.so.3", ""},
                   {site + "mori/__init__.py", ""},
                   {site + "deep_ep/__init__.py", "from uccl.ep import Config\n"}});
  const auto libraries = workload_with(tree, {"NVSHMEM_DIR=/opt/nvshmem", "NCCL_NET_PLUGIN=none"}).libraries;
  for (const char* name : {"libfabric", "nvshmem", "mori", "nccl-net"})
    EXPECT_TRUE(libraries.at(name).known()) << name;
  EXPECT_EQ(libraries.at("deepep").or_empty().features.or_empty(), Strings{"uccl"});
  EXPECT_TRUE(workload_with(tree, {}).libraries.at("nvshmem").is_absent());
}

TEST(Libraries, FindsTheNcclThatWouldLoad) {
  const std::string site = "venv/lib/python3.12/site-packages";
  const Tree tree({{"usr/lib64/libnccl.so.2.20.5", ""}, {"usr/lib64/libnccl.so.2", "-> libnccl.so.2.20.5"}});
  const auto version = [&](const Strings& environment) {
    return workload_with(tree, environment).libraries.at("nccl").or_empty().version;
  };
  tree.add("", {{"custom/libnccl.so.2", nul_terminated({"NCCL version %d", "NCCL version 2.30.7+cuda13.0"})},
                {"venv/pyvenv.cfg", "home = /usr/bin\n"},
                {"venv/bin/python3", ""},
                {site + "/nvidia/nccl/lib/libnccl.so.2", ""},
                {site + "/nvidia_nccl_cu13-2.28.9.dist-info/METADATA", ""}});
  EXPECT_EQ(version({}), "2.20.5");
  EXPECT_EQ(version({"PATH=/venv/bin"}), "2.28.9");
  EXPECT_EQ(version({"PATH=/venv/bin", "LD_LIBRARY_PATH=/custom"}), "2.30.7");
  tree.write(site + "/torch/__init__.py", "");
  EXPECT_EQ(version({"PATH=/venv/bin", "LD_LIBRARY_PATH=/custom"}), "2.28.9");
  EXPECT_EQ(version({"PATH=/venv/bin", "VLLM_NCCL_SO_PATH=/custom/libnccl.so.2"}), "2.30.7");
  EXPECT_EQ(state_of(tree.host().workload.libraries.at("ibverbs")), "absent");
}

TEST(Libraries, WhatAWorkerHasMappedOutranksTheSearch) {
  const Tree tree(
      {{"usr/lib64/libnccl.so.2.20.5", ""},
       {"proc/9/maps", "7f00-7f10 r-xp 00000000 08:01 12  /opt/my libs/libnccl.so.2.27.3 (deleted)\n"}});
  add_process(tree, {7, 0, {"vllm", "serve"}, {}});
  add_process(tree, {9, 7, {"VLLM::Worker"}, overwritten()});
  const WorkloadLibrary nccl = tree.host().workload.libraries.at("nccl").or_empty();
  EXPECT_EQ(nccl.path, "/opt/my libs/libnccl.so.2.27.3");
  EXPECT_EQ(nccl.version, "2.27.3");
  EXPECT_TRUE(nccl.loaded);
}

TEST(Libraries, NcclConfCanNameThePlugin) {
  const Tree tree({{"usr/lib64/libnccl-net-ofi.so", ""}});
  EXPECT_EQ(tree.host().library("nccl-net"), nullptr);
  tree.write("etc/nccl.conf", "NCCL_NET_PLUGIN=ofi\n");
  EXPECT_EQ(state_of(workload_with(tree, {}).libraries.at("nccl-net")), "known");
  EXPECT_EQ(state_of(workload_with(tree, {"NCCL_NET_PLUGIN=none"}).libraries.at("nccl-net")), "absent");
}

TEST(Libraries, ListsProvidersModulesAndDeepEpsFeatures) {
  const Tree tree({{"usr/lib64/libibverbs.so.1.14.44.0", ""},
                   {"usr/lib64/libibverbs/libmlx5-rdmav34.so", ""},
                   {"usr/lib64/libbnxt_re-rdmav34.so", ""},
                   {"usr/lib64/libibverbs/libefa-rdmav34.so", "-> ../removed"},
                   {"src/DeepEP/deep_ep/utils/envs.py", "os.environ.get('EP_RDMA_GBS')"},
                   {"src/DeepEP/deep_ep/buffers/ep.py", ""}});
  tree.add("usr/local/lib/python3.12/dist-packages",
           {{"nixl_cu12.libs/libucp-5b3a9f2c.so.0.0.0",
             nul_terminated({"127.0.0.1.2.3", "needs 1.2.3 or later", "A1.19.0"})},
            {"nixl_cu12.libs/ucx/libuct_ib.so.0", ""},
            {"nixl_cu12.libs/ucx/libuct_ib.so", ""},
            {"nixl/__init__.py", ""},
            {"nixl-0.7.1.dist-info/METADATA", ""},
            {"deep_ep-2.0.0+0506c8f.dist-info/direct_url.json", R"({"url": "file:///src/DeepEP"})"}});
  const Host host = tree.host();
  EXPECT_EQ(host.library("ibverbs")->version, "44.0");
  EXPECT_EQ(host.library("ibverbs")->features.or_empty(), (Strings{"mlx5", "bnxt_re"}));
  EXPECT_EQ(host.library("ucx")->version, "1.19.0");
  EXPECT_EQ(host.library("ucx")->features.or_empty(), Strings{"uct_ib"});
  EXPECT_EQ(host.library("nixl")->version, "0.7.1");
  EXPECT_EQ(host.library("deepep")->version, "2.0.0");
  EXPECT_EQ(host.library("deepep")->features.or_empty(), (Strings{"EP_RDMA_GBS", "revision-b"}));
}

}  // namespace
}  // namespace railcheck::collect
