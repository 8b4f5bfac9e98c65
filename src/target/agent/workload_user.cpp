#include "target/agent/workload_user.h"

#include <elf.h>
#include <grp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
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

Result<> become_user_of(const collect::WorkloadProcess& process) {
  uid_t user = 0;
  std::string status;
  for (const collect::ProcessOwner& owner : process.owners) {
    const std::vector<uint32_t> users = ids_in(owner.status, "Uid");
    if (users.empty()) continue;  // it had ended, so nothing was read from it
    if (users.front() == 0 ? is_setuid(owner.auxv) : user != 0 && user != users.front())
      return fail("the workload's process has no single user; name the server itself with --pid");
    if (users.front() == 0) continue;
    user = users.front();
    status = owner.status;
  }
  if (user == 0 || user == geteuid()) return {};

  // As far as that is allowed, since root's own limit never mattered.
  if (rlimit locked{}; prlimit(*process.pid, RLIMIT_MEMLOCK, nullptr, &locked) == 0)
    setrlimit(RLIMIT_MEMLOCK, &locked);
  const std::vector<uint32_t> further = ids_in(status, "Groups");
  const gid_t group = ids_in(status, "Gid").at(0);
  if (setgroups(further.size(), further.data()) != 0 || setresgid(group, group, group) != 0 ||
      setresuid(user, user, user) != 0)
    return fail_errno(fmt::format("cannot become the workload's user {}", user), errno);
  return {};
}

}  // namespace railcheck::agent
