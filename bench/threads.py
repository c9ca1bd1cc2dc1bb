"""Settings that libraries read on import."""

import os


def prepare_to_fork() -> None:
    """Cases run side by side, and PyTorch's usual check for a card would forbid forking."""
    for variable in (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "TORCHINDUCTOR_COMPILE_THREADS",
        "PYTORCH_NVML_BASED_CUDA_CHECK",
    ):
        os.environ.setdefault(variable, "1")
