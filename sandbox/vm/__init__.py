"""The `microvm` rung on QEMU. Each call gets a copy-on-write clone of a guest that was booted once.

rung.py chooses and restores a snapshot, which snapshots.py makes from a kernel and an initramfs.
init.py is the first process inside.
"""
