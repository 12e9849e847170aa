"""The signals on which a command that stays up ends in good order."""

import signal
import threading

STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")


def stop_on_signals() -> threading.Event:
    """An event that each of them sets, in place of ending the process."""
    stop = threading.Event()
    for name in filter(lambda name: hasattr(signal, name), STOPPING):
        number = getattr(signal, name)
        is_under_nohup = name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(number, lambda *_: stop.set())
    return stop
