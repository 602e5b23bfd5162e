"""Runs NVRTC's PTX on the host as warps of 32 lanes, checks it, and counts what it does.

`ptx.py` reads the text, `control_flow.py` orders its blocks, and `machine.py` hands the result to
the interpreter in `warps.cpp`. It models neither the final assembler nor weak memory ordering.
"""
