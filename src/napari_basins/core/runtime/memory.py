"""Memory checks that reject a job before it allocates."""

from pathlib import Path

_MIN_CHECKED_BYTES = 1 << 27  # smaller jobs skip the check, and the import of psutil
_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")

# Upper bounds of the peak over the presets; see benchmarks/presets.py.
_BYTES_PER_PIXEL = 28
_BYTES_PER_CHANNEL_VALUE = 12


def estimate_segmentation_bytes(pixel_count: int, channel_count: int) -> int:
    """Return the approximate peak memory of a run."""
    return pixel_count * (_BYTES_PER_PIXEL + _BYTES_PER_CHANNEL_VALUE * channel_count)


def check_memory(required_bytes: int, job_name: str, remedy: str) -> None:
    """Raise a MemoryError with `job_name` and `remedy`, unless `required_bytes` are available."""
    if required_bytes <= _MIN_CHECKED_BYTES:
        return
    available_bytes = get_available_bytes()
    if required_bytes > available_bytes:
        raise MemoryError(
            f"{job_name} needs about {format_bytes(required_bytes)} of memory, "
            f"but {format_bytes(available_bytes)} is free. {remedy}"
        )


def check_segmentation_memory(pixel_count: int, channel_count: int) -> None:
    """Raise a MemoryError unless an image of this size can be segmented in memory."""
    check_memory(
        estimate_segmentation_bytes(pixel_count, channel_count),
        f"An image of {pixel_count:,} pixels",
        "Crop it, take a coarser level, or store it as OME-Zarr to have it processed in chunks.",
    )


def get_available_bytes() -> int:
    """Return the free memory under the limits of the machine, the process and its cgroup."""
    import psutil

    process = psutil.Process()
    margins = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        margins.append(limit - process.memory_info().vms)
    if _CGROUP_LIMIT_PATH.exists() and (text := _CGROUP_LIMIT_PATH.read_text().strip()).isdecimal():
        margins.append(int(text) - process.memory_info().rss)
    return max(min(margins), 0)


def format_bytes(byte_count: int) -> str:
    """Format `byte_count` in GB or MB."""
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"
