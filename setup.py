"""Build the one extension; everything else is in pyproject.toml."""

import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

# One wheel serves Python 3.11 and later. Free-threaded builds have no stable ABI.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        # No -march=native or -ffast-math: see docs/architecture.md.
        if self.compiler.compiler_type != "msvc":
            ext.extra_compile_args = ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]
            ext.libraries = ["m"]
        else:
            self._compile_avx2_apart(ext)
        super().build_extension(ext)

    def _compile_avx2_apart(self, ext: Extension) -> None:
        """Microsoft's compiler needs a flag for AVX2, which no other file may have.

        Without the flag the file is a stub, so if it fails to compile, the scalar code remains.
        """
        (source,) = (name for name in ext.sources if name.endswith("avx2.c"))
        try:
            ext.extra_objects = self.compiler.compile(
                [source], output_dir=self.build_temp, extra_postargs=["/arch:AVX2"]
            )
        except CompileError as error:
            self.warn(f"building without AVX2, since {source} did not compile: {error}")
        else:
            ext.sources = [name for name in ext.sources if name != source]


kernels = Extension(
    "orthofeat._kernels",
    sources=["src/_kernels/_kernels.pyx", *sorted(glob("src/_kernels/simd/*.c"))],
    depends=sorted(glob("src/_kernels/*.p[xy][dx]") + glob("src/_kernels/simd/*.h")),
    include_dirs=["src/_kernels"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
    py_limited_api=ABI3,
)
setup(
    ext_modules=[kernels],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
