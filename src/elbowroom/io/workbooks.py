"""The sheets of Excel and OpenDocument files, read as text by a process of their own.

A sheet is read as one grid, so a stray cell can make a tiny file fill the memory, and the reader
then aborts. Only a separate process can be stopped before that.
"""

import io
import os
import pickle
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import polars as pl

from elbowroom.errors import InputError
from elbowroom.io import files
from elbowroom.io.cells import MAX_BYTES

_MEMORY_BYTES = 400_000_000  # and 50 for each byte of the file


def _read(content: bytes) -> dict[str, pl.DataFrame]:
    import fastexcel

    if content.startswith(b"PK"):  # make error cells text, such as `#REF!`, and not blank
        book, copy = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        with zipfile.ZipFile(copy, "w") as written:
            for name in book.namelist():
                part = book.read(name)
                written.writestr(
                    name, part.replace(b' t="e"', b' t="str"') if ".xml" in name else part
                )
        content = copy.getvalue()
    reader = fastexcel.read_excel(content)
    return {
        name: reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for name in reader.sheet_names
    }


def sheets(path: files.StrPath) -> dict[str, pl.DataFrame]:
    """Return all the cells of each sheet, by its name."""
    import psutil

    content = files.read_bytes(path, MAX_BYTES)
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = psutil.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(child.communicate, content)
        while not wait([reply], timeout=0.01).done:
            with suppress(psutil.NoSuchProcess):
                for each in [child, *child.children()]:  # on Windows the child may be a launcher
                    if each.memory_info().rss > _MEMORY_BYTES + 50 * len(content):
                        each.kill()
    if child.returncode:
        problem = "not a readable workbook, or too large once unpacked"
        raise InputError(f"{path}: {problem}; remove stray cells, or save it as CSV")
    found: dict[str, pl.DataFrame] = pickle.loads(reply.result()[0])
    return found


if __name__ == "__main__":
    pickle.dump(_read(sys.stdin.buffer.read()), sys.stdout.buffer)
