"""The runner inside every sandbox: standard library only, for Python 3.9 or later.

The host sends these modules over stdin, so no image has to contain them. Nothing here is trusted: once a
tool's code has run it may have replaced any of it, and the host checks whatever comes back. Every import
is paid for at each start, which is why some are made late.
"""
