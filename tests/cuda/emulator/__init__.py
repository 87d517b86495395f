"""A GPU made of software: it executes the kernels' real PTX on the CPU, and stands in for CuPy.

parser.py reads PTX; instructions.py and translator.py turn it into a function that runs one thread until it
must wait; scheduler.py takes threads through barriers and warp operations; memory.py checks every access;
program.py ties those together; arrays.py and cupy.py are what the back end sees, and libraries.py
is what they refuse.
"""
