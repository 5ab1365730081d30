"""Check what the sdist and the wheel hold. Usage: check_archives.py SOURCE_FOLDER SDIST WHEEL"""

import sys
import tarfile
import zipfile
from pathlib import Path

source, sdist, wheel = map(Path, sys.argv[1:])

with tarfile.open(sdist) as archive:
    names = [member.name for member in archive if member.isfile()]
built = [name for name in names if name.endswith(("_kernels.c", ".so", ".o", ".pyc"))]
assert not built, f"The sdist holds build products: {built}"
read_by_tests = {
    path.relative_to(source).as_posix()
    for folder in ("benchmarks", "docs", "examples", "tests")
    for path in (source / folder).rglob("*")
    if path.is_file()
}
lacking = read_by_tests - {name.partition("/")[2] for name in names}
assert not lacking, f"The sdist lacks {sorted(lacking)}"

assert "-cp311-abi3-" in wheel.name, wheel.name
with zipfile.ZipFile(wheel) as archive:
    held = {name for name in archive.namelist() if ".dist-info/" not in name and name[-1] != "/"}
expected = {path.relative_to(source / "src").as_posix() for path in source.glob("src/**/*.py")}
expected |= {"orthofeat/_kernels.abi3.so", "orthofeat/_kernels.pyi", "orthofeat/py.typed"}
assert held == expected, f"The wheel adds {held - expected} and lacks {expected - held}"
print(f"{sdist.name} and {wheel.name} hold what they should.")
