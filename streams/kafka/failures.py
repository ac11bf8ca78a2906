"""What both Kafka clients share: time limits, and the words in which their failures are told."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from labelsieve.streams.transport import TransportError

REQUEST_SECONDS = 15

ACCESS_DENIED = "Kafka denied access: {}. Check this user's credentials and ACLs."
TOO_LARGE = "A message is too large for Kafka or for its topic's max.message.bytes: {}"
UNWORKABLE = "Kafka cannot work with these settings: {}"


def within[Result](seconds: float, call: Callable[[], Result]) -> Result:
    """Run a client call that has no time limit of its own. After a timeout its client must not be used again."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor: the interpreter would wait for its threads at exit.
    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TransportError(f"Kafka did not answer within {seconds:g} s")
    return outcome.result()
