# Selection of the instruction set (ISA) whose vector steps the kernels call.

from steps cimport (
    of_steps,
    of_steps_avx2,
    of_steps_avx512,
    of_steps_neon,
    of_steps_scalar,
)

cdef const of_steps *active_steps = of_steps_scalar()


cdef const of_steps *steps_named(str name) noexcept:
    """Return the steps of an instruction set, or NULL if this build or CPU lacks it."""
    if name == "scalar":
        return of_steps_scalar()
    if name == "neon":
        return of_steps_neon()
    if name == "avx2":
        return of_steps_avx2()
    if name == "avx512":
        return of_steps_avx512()
    return NULL


def supports_isa(str name):
    """Return whether this build and this CPU can run the named instruction set."""
    return steps_named(name) != NULL


def get_isa():
    """Return the name of the instruction set in use."""
    return active_steps.name.decode("ascii")


def set_isa(str name):
    """Make all later kernel calls in this process use the named instruction set."""
    global active_steps
    if not supports_isa(name):
        raise ValueError(f"this build or CPU lacks the instruction set {name!r}")
    active_steps = steps_named(name)
