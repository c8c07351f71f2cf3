import os

# Before numpy is imported: its threads would spin in every process, and the tests fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
