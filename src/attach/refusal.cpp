#include "attach/refusal.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "attach/procfs.h"
#include "attach/relatives.h"
#include "attach_arch/machine_state.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

// Real, effective and saved ids must all be the tracer's.
bool all_ids_are(std::string_view ids, unsigned expected) {
  for (int index = 0; index < 3; ++index) {
    if (parse_integer<unsigned>(take_until(ids, '\t')) != expected) return false;
  }
  return true;
}

bool runs_in_container() {
  return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
         std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
}

AccessFacts gather_facts(Pid pid, Tid tid, const TaskStatus& target, int error) {
  const TaskStatus self = TaskStatus::read(Tid{getpid()}).value_or(TaskStatus(""));
  AccessFacts facts;
  facts.pid = pid;
  facts.error = error;
  facts.tracer = static_cast<int>(target.number("TracerPid"));
  if (const auto tracer = TaskStatus::read(Tid{facts.tracer})) {
    facts.tracer = static_cast<int>(tracer->number("Tgid"));
    facts.tracer_name = tracer->field("Name");
  }
  facts.target_uid = target.number("Uid");
  facts.same_user =
      all_ids_are(target.field("Uid"), getuid()) && all_ids_are(target.field("Gid"), getgid());
  // The /proc files of a process that is not dumpable belong to root.
  struct stat owner{};
  if (stat(proc_path(tid, "mem").c_str(), &owner) == 0) {
    facts.dumpable = owner.st_uid == facts.target_uid;
    facts.memory_is_read_only = (owner.st_mode & S_IWUSR) == 0;
  }
  const std::uint64_t capabilities = self.number("CapEff", 16);
  facts.target_has_more_capabilities = (target.number("CapPrm", 16) & ~capabilities) != 0;
  facts.may_trace_anything = (capabilities >> CAP_SYS_PTRACE & 1) != 0;
  facts.is_root = geteuid() == 0;
  facts.in_container = runs_in_container();
  // Unless a filter answers first, a request about no process gives ESRCH.
  facts.ptrace_is_filtered = ptrace(PTRACE_SEIZE, 0, nullptr, nullptr) != 0 && errno != ESRCH;
  const std::string scope = read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("");
  facts.yama_scope = parse_integer<int>(trim(scope)).value_or(0);
  return facts;
}

std::string how_to_gain_privilege(const AccessFacts& facts) {
  const std::string capability =
      "CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE; Kubernetes: add SYS_PTRACE to "
      "securityContext.capabilities)";
  if (facts.is_root) return "give heapspy " + capability;
  return facts.in_container ? "run heapspy with sudo, in a container that has " + capability
                            : "run heapspy with sudo";
}

void refuse_other_architecture(Pid pid, Tid tid) {
  const Descriptor program = Descriptor::open_regular(proc_path(tid, "exe"), O_RDONLY);
  Elf64_Ehdr header{};  // The fields that are used lie at the same places in Elf32_Ehdr.
  if (!program || read(program.get(), &header, sizeof header) != sizeof header) return;
  if (header.e_ident[EI_CLASS] == native_elf_class && header.e_machine == native_machine) return;
  throw TargetError(
      fmt::format("process {} runs a {}-bit program for another architecture (ELF machine {})",
                  raw(pid), header.e_ident[EI_CLASS] == ELFCLASS32 ? 32 : 64, header.e_machine),
      fmt::format("this heapspy inspects only {} programs", architecture_name));
}

}  // namespace

TargetError explain_refusal(const AccessFacts& facts) {
  const std::string process = fmt::format("process {}", raw(facts.pid));
  const std::string privilege = how_to_gain_privilege(facts);
  if (facts.ptrace_is_filtered) {
    return {"a seccomp filter on heapspy itself forbids ptrace",
            "run it outside the filter (Docker: --cap-add SYS_PTRACE allows the call)"};
  }
  if (facts.tracer != 0) {
    return {fmt::format("{} is already traced by {} (pid {})", process, facts.tracer_name,
                        facts.tracer),
            "detach that tracer first"};
  }
  if (facts.yama_scope >= 3) {
    return {"Yama forbids all tracing (kernel.yama.ptrace_scope is 3)",
            "only a reboot with a lower setting allows it"};
  }
  if (facts.memory_is_read_only && facts.error == EACCES) {
    return {fmt::format("the memory file of {} is read-only, as it is under gVisor", process),
            "run heapspy as root, with CAP_DAC_OVERRIDE"};
  }
  if (facts.may_trace_anything && facts.error == EACCES && !facts.same_user) {
    return {fmt::format("the /proc files of {} belong to another user (uid {})", process,
                        facts.target_uid),
            "run heapspy as that user, or add CAP_DAC_OVERRIDE"};
  }
  if (!facts.may_trace_anything) {
    if (!facts.same_user) {
      return {
          fmt::format("{} belongs to another user or group (uid {})", process, facts.target_uid),
          privilege + ", or run it as that user"};
    }
    if (!facts.dumpable) {
      return {process + " is not dumpable (it changed user, or called PR_SET_DUMPABLE)", privilege};
    }
    if (facts.target_has_more_capabilities) {
      return {process + " holds capabilities that heapspy lacks", privilege};
    }
    if (facts.yama_scope > 0) {
      return {
          fmt::format("Yama restricts tracing (kernel.yama.ptrace_scope is {})", facts.yama_scope),
          privilege + ", or have an administrator set it to 0"};
    }
  }
  return {fmt::format("the kernel refuses access to {} ({})", process, errno_text(facts.error)),
          facts.may_trace_anything
              ? "look for an SELinux or AppArmor denial in the audit log"
              : privilege + "; if that fails, look for an SELinux or AppArmor denial"};
}

TargetError frozen_error(Pid pid) {
  return {fmt::format("process {} is in a frozen cgroup", raw(pid)),
          "thaw it first (Docker: docker unpause)"};
}

void refuse_if_unfit(Pid pid) {
  const auto status = TaskStatus::read(leader_of(pid));
  const auto stat = TaskStat::read(leader_of(pid));
  if (!status || !stat) {
    throw TargetError(fmt::format("there is no process {}", raw(pid)),
                      "check the pid, as seen from heapspy's own container or namespace");
  }
  if (const auto group = static_cast<int>(status->number("Tgid")); group != raw(pid)) {
    throw TargetError(fmt::format("{} is a thread of process {}", raw(pid), group),
                      fmt::format("use --pid {}", group));
  }
  if (raw(pid) == getpid()) {
    throw TargetError(fmt::format("process {} is this heapspy", raw(pid)), "check the pid");
  }
  if (stat->is_kernel_thread) {
    throw TargetError(fmt::format("{} is a kernel thread, and has no heap", raw(pid)),
                      "check the pid");
  }
  const auto live = find_live_thread(pid);
  if (!live) {
    throw TargetError(
        fmt::format("process {} is a zombie: it has exited, and its memory is gone", raw(pid)),
        fmt::format("its parent, {}, has yet to collect it", raw(stat->parent)));
  }
  if (borrows_parents_memory(pid)) {
    throw TargetError(
        fmt::format("process {} is a child of vfork, and uses its parent's memory", raw(pid)),
        "try again when it has called exec");
  }
  refuse_other_architecture(pid, *live);
}

TargetError refusal_with_cause(Pid pid, Tid tid, int error) {
  const auto status = TaskStatus::read(tid);
  if (!status || status->has_exited()) throw TargetGone();
  const TargetError refusal = explain_refusal(gather_facts(pid, tid, *status, error));
  return {std::string(refusal.cause()), std::string(refusal.remedy()), error};
}

void refuse_with_cause(Pid pid, Tid tid, int error) {
  throw refusal_with_cause(pid, tid, error);
}

std::string describe_right_to_trace() {
  const Tid self{getpid()};
  AccessFacts facts =
      gather_facts(Pid{getpid()}, self, TaskStatus::read(self).value_or(TaskStatus("")), EPERM);
  facts.tracer = 0;
  if (facts.ptrace_is_filtered || facts.yama_scope >= 3 ||
      (facts.yama_scope > 0 && !facts.may_trace_anything)) {
    throw explain_refusal(facts);
  }
  return facts.may_trace_anything ? "heapspy can attach to any process: it has CAP_SYS_PTRACE"
                                  : "heapspy can attach to this user's processes; for others, " +
                                        how_to_gain_privilege(facts);
}

}  // namespace heapspy
