"""The compiled inside of `Detector`. docs/method.md explains the method.

`step` joins its parts. A record of zeros is always a part that has learned nothing.
"""
