"""Compiled loops over plain arrays.

A cached kernel doesn't notice a change in a kernel of another file, so kernels call only their own file's.
"""
