"""The calls of Windows that the standard library does not offer."""

import ctypes
import msvcrt
import os
import struct
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")

_GENERIC_READ, _OPEN_EXISTING = 0x8000_0000, 3
_SHARE_READ, _SHARE_WRITE, _SHARE_DELETE = 1, 2, 4
_QUERY_PROCESS, _SYNCHRONIZE, _NO_SUCH_PROCESS = 0x1000, 0x10_0000, 87
_LIST, _DIRECTORY_OR_LINK = 1, 0x0200_0000 | 0x0020_0000
_TIME_OF_DAY = 3


def _bound(name: str, result: Any, *arguments: Any, failure: object = 0) -> Any:
    def check(value: Any, *_: Any) -> Any:
        if (value or 0) == failure:
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    function = _kernel[name]
    function.restype, function.argtypes, function.errcheck = result, arguments, check
    return function


_create_file = _bound(
    *("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE),
    failure=HANDLE(-1).value,
)
_create_pipe = _bound("CreatePipe", BOOL, LPVOID, LPVOID, LPVOID, DWORD)
_peek_pipe = _bound("PeekNamedPipe", BOOL, HANDLE, LPVOID, DWORD, LPVOID, LPVOID, LPVOID)
_get_times = _bound("GetProcessTimes", BOOL, HANDLE, LPVOID, LPVOID, LPVOID, LPVOID)
_wait = _bound("WaitForSingleObject", DWORD, HANDLE, DWORD, failure=DWORD(-1).value)

close_handle = _bound("CloseHandle", BOOL, HANDLE)
open_process = _bound("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
set_console_handler = _bound("SetConsoleCtrlHandler", BOOL, LPVOID, BOOL)
create_job = _bound("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
assign_to_job = _bound("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
set_job = _bound("SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
query_job = _bound("QueryInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD, LPVOID)
terminate_job = _bound("TerminateJobObject", BOOL, HANDLE, UINT)


def _check(status: int) -> None:
    if status:
        raise ctypes.WinError(_ntdll.RtlNtStatusToDosError(status))


def boot_time() -> int:
    """Return a number that differs with each boot, and stays when the clock is set."""
    answer = ctypes.create_string_buffer(48)
    _check(_ntdll.NtQuerySystemInformation(_TIME_OF_DAY, answer, len(answer), None))
    booted, corrections = struct.unpack_from("q24xq", answer)
    return int(booted - corrections)


def start_time(pid: int) -> int | None:
    """Return None if the process has ended. Raises PermissionError for another user's."""
    try:
        process = open_process(_QUERY_PROCESS | _SYNCHRONIZE, False, pid)
    except OSError as error:
        if error.winerror == _NO_SUCH_PROCESS:
            return None
        raise
    try:
        times = [ctypes.c_int64() for _ in range(4)]
        _get_times(process, *map(ctypes.byref, times))
        return times[0].value if _wait(process, 0) else None
    finally:
        close_handle(process)


def resume_process(process: int) -> None:
    """Let a process run that was created suspended. Popen keeps no handle of its thread."""
    _check(_ntdll.NtResumeProcess(HANDLE(process)))


def open_to_read(path: str | os.PathLike[str], *, beside_writers: bool) -> int:
    """Return a descriptor which, unlike Python's own, lets others rename or remove the file."""
    sharing = _SHARE_READ | _SHARE_DELETE | (_SHARE_WRITE if beside_writers else 0)
    handle = _create_file(os.fspath(path), _GENERIC_READ, sharing, None, _OPEN_EXISTING, 0, None)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def hold_directory(path: str) -> int:
    """Return a handle, following no link. While that is open, nobody can rename or remove it."""
    sharing = _SHARE_READ | _SHARE_WRITE
    return int(_create_file(path, _LIST, sharing, None, _OPEN_EXISTING, _DIRECTORY_OR_LINK, None))


def pipe(size: int) -> tuple[int, int]:
    """Like `os.pipe`, whose pipes hold only 4 kB."""
    near, far = HANDLE(), HANDLE()
    _create_pipe(ctypes.byref(near), ctypes.byref(far), None, size)
    return (
        msvcrt.open_osfhandle(near.value or 0, os.O_RDONLY | os.O_NOINHERIT),
        msvcrt.open_osfhandle(far.value or 0, os.O_WRONLY | os.O_NOINHERIT),
    )


def is_readable(pipe: int) -> bool:
    """Whether a read would return at once, with data or at the end."""
    waiting = DWORD()
    try:
        _peek_pipe(msvcrt.get_osfhandle(pipe), None, 0, None, ctypes.byref(waiting), None)
    except BrokenPipeError:
        return True
    return waiting.value > 0
