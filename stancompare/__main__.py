"""Start the command line. This imports little, so that Ctrl-C is handled and a worker starts at once."""

import atexit
import gc
import signal
import sys
import threading

INTERRUPTED = 128 + signal.SIGINT
"""Shells give this status to a command that Ctrl-C ended."""
FINALISER_SECONDS = 0.01
"""By then a finaliser has returned, and an interrupt can be raised again."""


def main() -> None:
    interrupts = _note_interrupts()
    try:
        _run()
    except BaseException as error:
        # A compiled library that is being imported turns the interrupt into an error of its own.
        if interrupts:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # so that a second Ctrl-C does not stop the clearing up
            sys.stderr.write("Interrupted.\n")
            sys.exit(INTERRUPTED)
        if not isinstance(error, Exception):
            raise
        sys.exit(_report(error))


def _note_interrupts() -> list[int]:
    """Return a list that gains an entry at each Ctrl-C, which raises `KeyboardInterrupt` as usual."""
    interrupts: list[int] = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def repeat_if_lost(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception in a finaliser, and every import runs one."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(FINALISER_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            sys.__unraisablehook__(unraisable)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background jobs ignore Ctrl-C
        signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = repeat_if_lost
    return interrupts


def _run() -> None:
    # Importing the scientific libraries, and unloading them at the end, would otherwise set off many long collections.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    on_cluster = any(argument.startswith("--scheduler") for argument in sys.argv)
    if sys.argv[1:2] in (["run"], ["plan"]) and "--help" not in sys.argv and not on_cluster:
        from stancompare.run.worker import warm_up

        warm_up()
    from stancompare.cli import app

    app()


def _report(error: Exception) -> int:
    """Print a failure, and return the exit status."""
    import traceback

    from stancompare.errors import InputError, StancompareError
    from stancompare.wording import say

    is_expected = isinstance(error, StancompareError | OSError)
    say(f"Error: {error}" if is_expected else "".join(traceback.format_exception(error)))
    return 2 if isinstance(error, InputError) else 1


if __name__ == "__main__":
    main()
