#include "target/agent/workload_user.h"

#include <elf.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/text.h"

namespace railcheck::agent {
namespace {

std::vector<uint32_t> ids_in(const std::string& status, std::string_view field) {
  return transformed(split_words(collect::field_of(status, field).value_or("")), [](std::string_view word) {
    return static_cast<uint32_t>(parse_uint(word).value_or(UINT32_MAX));
  });
}

// As sudo is: it runs as root, with the environment of whoever started it.
bool is_setuid(const std::string& auxv) {
  std::array<uint64_t, 2> entry{};
  for (size_t at = 0; at + sizeof entry <= auxv.size(); at += sizeof entry) {
    std::memcpy(entry.data(), &auxv[at], sizeof entry);
    if (entry[0] == AT_UID) return entry[1] != 0;
  }
  return false;
}

}  // namespace

Result<const collect::ProcessOwner*> other_user(const collect::WorkloadProcess& process) {
  uid_t user = 0;
  const collect::ProcessOwner* found = nullptr;
  for (const collect::ProcessOwner& owner : process.owners) {
    const std::vector<uint32_t> users = ids_in(owner.status, "Uid");
    if (users.empty()) continue;  // it had ended, so nothing was read from it
    if (users.front() == 0 ? is_setuid(owner.auxv) : user != 0 && user != users.front())
      return fail("the workload's process has no single user; name the server itself with --pid");
    if (users.front() == 0) continue;
    user = users.front();
    found = &owner;
  }
  return user == geteuid() ? nullptr : found;
}

Result<> become_user(const collect::ProcessOwner& owner, int pid) {
  // The server's own limit, as far as that is allowed. CAP_IPC_LOCK means no limit.
  rlimit locked{RLIM_INFINITY, RLIM_INFINITY};
  const uint64_t capabilities =
      parse_uint(collect::field_of(owner.status, "CapEff").value_or(""), 16).value_or(0);
  if ((capabilities & (uint64_t{1} << CAP_IPC_LOCK)) != 0 ||
      prlimit(pid, RLIMIT_MEMLOCK, nullptr, &locked) == 0)
    setrlimit(RLIMIT_MEMLOCK, &locked);
  const std::vector<uint32_t> further = ids_in(owner.status, "Groups");
  const uid_t user = ids_in(owner.status, "Uid").at(0);
  const gid_t group = ids_in(owner.status, "Gid").at(0);
  if (setgroups(further.size(), further.data()) != 0 || setresgid(group, group, group) != 0 ||
      setresuid(user, user, user) != 0)
    return fail(
        "railcheck needs CAP_SETUID and CAP_SETGID to load the libraries of user {}, or must run as that "
        "user",
        user);
  if (access("/proc/self/exe", X_OK) != 0)
    return fail("the workload's user {} may not execute railcheck; run `chmod a+x` on its binary", user);
  return {};
}

}  // namespace railcheck::agent
