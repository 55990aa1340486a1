"""The compiled samplers. `isoscape.unmix.sampling` picks the one that suits a model.

numba checks a cached function against its own file only. After changing a kernel that another file
calls, delete the caches in this folder's `__pycache__`.
"""
