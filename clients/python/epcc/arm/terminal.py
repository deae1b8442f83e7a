"""Asking the person at the keyboard."""

import sys


def ask_operator(request: str) -> None:
    """Returns once they have answered."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise OSError(f"{request} That needs an operator, and there is no terminal to ask at.")
    _forget_typing()
    print(f"\a{request} Then stand clear and press Enter.", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        raise OSError(f"{request} The terminal closed before anyone answered.")


def _forget_typing() -> None:
    """An Enter from before the question must not set the arm off."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
