import argparse
import asyncio
import signal
import warnings

from benchmarks import brake, crowd, delegation, growth, ledger, recording, rollouts, routing, speed, viewing

ALL = (
    speed.socket_events,
    speed.socket_first_event,
    speed.zstd_first_event,
    crowd.large_threads,
    crowd.large_sockets,
    speed.first_event,
    speed.sse_events,
    recording.recording,
    routing.lowering,
    delegation.five_rounds,
    delegation.hundred_rounds,
    delegation.thousand_rounds,
    growth.disk,
    growth.many_exchanges,
    growth.long_thread,
    growth.long_har,
    ledger.year_of_calls,
    brake.checking,
    rollouts.month_of_rollouts,
    viewing.viewer,
)
MEASURES = {measure.__name__: measure for measure in ALL}

parser = argparse.ArgumentParser(prog="scripts/bench", description="Measures threadtap against its targets.")
parser.add_argument("names", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; default: all")
names = parser.parse_args().names or list(MEASURES)
if unknown := set(names) - MEASURES.keys():
    parser.error(f"no such measure: {', '.join(sorted(unknown))}")
signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the contenders are stopped too
warnings.simplefilter("ignore", ResourceWarning)  # aiohttp's, about large bodies
for name in names:
    asyncio.run(MEASURES[name]())
