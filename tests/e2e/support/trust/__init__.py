"""Running `sidekey trust` against a management API, with a failure at any chosen call."""

import json
import os
import threading

import yaml

from ..shell import EXAMPLES, sidekey


class Cloud:
    """Subclasses give `reset`, `answer` and `error`."""

    def __init__(self, variables):
        self.variables = variables
        self.calls = []
        self.trouble = lambda number: None
        self.before_turn = lambda body: None
        # Reentrant, so that a test can read the state while it keeps the controller from correcting it.
        self.lock = threading.RLock()
        self.reset()

    def handle(self, request, body):
        """Calls come several at a time, and `trouble` looks at the last of `calls`."""
        self.before_turn(body)
        with self.lock:
            return self.handle_in_turn(request, body)

    def handle_in_turn(self, request, body):
        self.calls.append(request.command + " " + request.path + " " + body.decode())
        # Google's and Azure's front ends demand it even of an empty body.
        if request.command in ["POST", "PUT"] and "Content-Length" not in request.headers:
            return 411, b"<html>Length Required</html>"
        trouble = self.trouble(len(self.calls))
        # "lost" is the worst kind of cut: the call takes effect, and its caller never learns so.
        answer = self.answer(request, body) if trouble in [None, "lost"] else None
        if trouble:
            return self.error(
                *{
                    "lost": (400, "Cut"),
                    "refused": (400, "Cut"),
                    "throttled": (429, "Throttling"),
                    "denied": (403, self.denied),
                }[trouble]
            )
        return answer

    def trust(self, verb, document, *flags, **options):
        self.calls.clear()
        variables = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **self.variables}
        text = document if isinstance(document, str) else yaml.safe_dump(document)
        return sidekey("trust", verb, "-f", "-", *flags, input=text, env=variables, **options)

    def survives_a_cut_at_every_call(self, verb, document, prepare, state, *flags):
        """Wherever a run is cut off, the next one ends in the state that an undisturbed run does."""
        prepare()
        self.trust(verb, document, *flags)
        expected = state()
        count = len(self.calls)
        for number in range(1, count + 1):
            prepare()
            self.trouble = lambda call, number=number: (
                ["refused", "lost"][self.writes(self.calls[-1])] if call == number else None
            )
            status = self.trust(verb, document, *flags, check=False).returncode
            can_do_without = "Action=GetAccountSummary" in self.calls[number - 1]
            assert status == (0 if can_do_without else 1), self.calls[number - 1]
            self.trouble = lambda _: None
            self.trust(verb, document, *flags)
            assert state() == expected, f"after a cut at call {number}"


def example(cloud):
    return yaml.safe_load((EXAMPLES / f"trust-{cloud}.yaml").read_text())


def reply(status, body):
    return status, json.dumps(body).encode()
