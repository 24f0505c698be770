"""Start the command line. This imports little, so that the workers' launcher can begin its own imports at once."""

import atexit
import gc
import sys
import traceback

from stancompare.errors import InputError, StancompareError
from stancompare.wording import say


def main() -> None:
    # Importing the scientific libraries, and unloading them at the end, would otherwise set off many long collections.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    on_cluster = any(argument.startswith("--scheduler") for argument in sys.argv)
    if sys.argv[1:2] == ["run"] and "--help" not in sys.argv and not on_cluster:
        from stancompare.run.launcher import warm_up

        warm_up()
    from stancompare.cli import app

    try:
        app()
    except (StancompareError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception:
        say(traceback.format_exc())
        sys.exit(1)


if __name__ == "__main__":
    main()
