"""Grafts as one MutatingAdmissionPolicy, which gives the same pods as `plan`.

The policy's variables work out, step by step, the new value of each field. One mutation then writes them all,
so that a pod gets everything or nothing.
"""
