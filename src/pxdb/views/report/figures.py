"""Figures as people read them."""


def size(bytes: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if bytes < 999.5:
            return f"{bytes:.3g} {unit}"
        bytes /= 1024
    return f"{bytes:,.1f} TB"


def duration(microseconds: float) -> str:
    if microseconds < 999_500:
        return f"{microseconds / 1000:.3g} ms" if microseconds >= 10 else "0 ms"
    return f"{microseconds / 1e6:.3g} s" if microseconds < 1e8 else f"{microseconds / 1e6:,.0f} s"


def count(rows: float) -> str:
    """In at most five characters, up to the trillions."""
    for suffix in ("", "K", "M", "G", "T"):
        if rows < 999.5:
            return f"{rows:.3g}{suffix}"
        rows /= 1000
    return f"{rows:,.0f}P"
