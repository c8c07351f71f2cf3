"""The compiled inside of `Detector`. docs/detector.md explains the method.

Each module holds one part: the layout of its state, as a numpy record, and the kernels that judge
and learn with it. `step` joins them. A record of zeros is always a part that has learned nothing.
"""
