"""An agent's endpoint, as Prometheus and a kubelet see it."""

import http.client

from prometheus_client.parser import text_string_to_metric_families

from binsync.sandbox.server import HOST, ReservedPort
from tests.agent import TIMEOUT
from tests.faults import eventually


class Probed:
    """Starts `binsync run` on a port of its own."""

    def __init__(self, agent, *arguments):
        self.reserved = ReservedPort()
        self.port = self.reserved.number
        self.process = agent.start("run", "--listen", f"{HOST}:{self.port}", *arguments)
        eventually(lambda: any(f":{self.port}/" in event["url"] for event in agent.events("listening")))
        self.reserved.release()

    def get(self, path, method="GET"):
        connection = http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT)
        try:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def samples(self):
        return [each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples]

    def value(self, name, **labels):
        found = [s.value for s in self.samples() if s.name == f"binsync_{name}" and labels.items() <= s.labels.items()]
        assert len(found) == 1, f"{name} has the samples {found}"
        return found[0]

    def await_value(self, name, expected, **labels):
        def has_it():
            assert self.value(name, **labels) == expected
            return True

        eventually(has_it)

    def await_page(self, path, status, words=""):
        def has_it():
            code, text = self.get(path)
            assert code == status and words in text
            return True

        eventually(has_it, TIMEOUT)
