"""The system calls that the `process` rung refuses."""

import errno
import socket
import tempfile
from functools import cache

from sandbox.errors import Missing

# Ways to reach other processes, the kernel's wider surface, or memory that no process is charged for.
REFUSED = """
    acct add_key bpf chroot clock_adjtime clock_settime delete_module fanotify_init finit_module fsconfig
    fsmount fsopen fspick init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp
    kexec_file_load kexec_load keyctl lookup_dcookie mbind memfd_create memfd_secret migrate_pages mount
    mount_setattr move_mount move_pages msgget name_to_handle_at open_by_handle_at open_tree
    perf_event_open pidfd_getfd pivot_root process_vm_readv process_vm_writev ptrace quotactl reboot
    request_key semget set_mempolicy setns settimeofday shmget swapoff swapon syslog umount2 unshare
    uselib userfaultfd vhangup
"""


@cache
def compiled_filter() -> bytes:
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise Missing("libseccomp is not installed. On Debian: apt install libseccomp2") from error
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    refuse = pyseccomp.ERRNO(errno.EPERM)
    for name in REFUSED.split():
        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(refuse, name)
    # Later address families include vsock, which no network namespace confines.
    rules.add_rule(refuse, "socket", pyseccomp.Arg(0, pyseccomp.GT, socket.AF_NETLINK))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
