"""The `ipusim` command, as the wheel installs it."""

import signal
import sys

from . import _hub, _native


def main() -> None:
    if sys.argv[1:2] == ["export"]:
        sys.exit(_hub.command(sys.argv[2:]))
    # The command sees to Ctrl-C itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(sys.argv))


if __name__ == "__main__":
    main()
