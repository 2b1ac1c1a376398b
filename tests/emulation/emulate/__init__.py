"""Runs nvcc's output on the host.

Each kernel's PTX becomes a C function, which runs under the real launch code on the stand-in CUDA
runtime. Threads run one at a time, from barrier to barrier, and their order turns round at each.
The generated C is in the build's tests/emulation/, one file for each kernel.

Besides wrong bytes, these fail the check:

- an unknown instruction, which includes warp operations and calls that were not inlined;
- an inexact flag of nvcc, or a float operation that may be fused, approximated or flushed;
- more local memory than check.LOCAL_BYTES allows;
- a wrong parameter size, too many threads, a misaligned or stray access, an integer division by
  zero, or a barrier that some thread misses;
- a kernel that no spec reached.

To add an instruction:

1. Add a rule (see rules.py) to the file for its subject in ptx/ or sass/.
2. If it takes more than an expression, write a function in ../machine/. Do not call the product's
   own code, which is what is being checked.
3. Add its edge cases to test_ptx.py. For a machine instruction, add a kernel that compiles to it to
   probes.cu, and the answers to test_probes.py.

CONTRIBUTING.md says how to run this, and what it cannot show.
"""
