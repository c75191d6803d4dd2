"""Text whose letters may be two cells wide. It loads rich, so `terminal` imports it only for text beyond ASCII."""

from rich.cells import cell_len, set_cell_size


def width(text: str) -> int:
    return cell_len(text)


def cut(text: str, cells: int) -> str:
    return set_cell_size(text, cells)
