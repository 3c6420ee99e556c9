"""The indices' part in a reconcile: define them before the copy; after it, sweep them and switch to any new one."""

from collections.abc import Iterable

from binsync.model.checkpoint import Checkpoint, IndexState, Reconcile
from binsync.sinks.opensearch import strangers
from binsync.sinks.opensearch.client import PAGE, Json
from binsync.sinks.opensearch.conflicts import Conflicts
from binsync.sinks.opensearch.documents import address_of, delete
from binsync.sinks.opensearch.indices import Indices
from binsync.sinks.opensearch.state import SearchState
from binsync.sinks.protocol import OwnedByRule


def prepare(indices: Indices, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> None:
    cause, seen = min(job.causes.values(), key=lambda cause: cause.serial), set()
    while pending := {n: d for rule in job.causes for n, d in footprints[rule].indices.items() if n not in seen}:
        for name, definition in pending.items():
            seen.add(name)
            state, request = checkpoint.indices[name], checkpoint.reindex.get(name, "")
            state = checkpoint.indices[name] = indices.redefine(name, state, definition, request)
            checkpoint.reindex.pop(name, None)
            state.would_lose = 0
            strangers.marks(indices.client, job, state.building or state.live)
            if state.building:
                sharing = {rule: cause for rule, footprint in footprints.items() if name in footprint.indices}
                job.causes = sharing | job.causes
                for rule in sharing:  # The new index has yet to get its rows.
                    job.causes[rule] = job.causes[rule].model_copy(update={"lost_rows": True})


class Sweep:
    def __init__(self, indices: Indices, state: SearchState, deployment: str, current: dict[str, IndexState]) -> None:
        self.client, self.indices, self.state = indices.client, indices, state
        self.deployment, self.current = deployment, current

    def step(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        own = {name for rule in job.causes for name in footprints[rule].indices}
        owned = {"terms": {"_binsync.owner": [f"{self.deployment}/{rule}" for rule in job.causes]}}
        old = {"bool": {"filter": [owned, {"range": {"_binsync.epoch": {"lt": job.epoch}}}]}}
        # From before the checkpoint was lost or restored, by a clock that ran ahead of this one.
        ahead = {"bool": {"filter": [owned, {"range": {"_binsync.epoch": {"gt": checkpoint.epoch}}}]}}
        # Not a prefix query, which a cluster may forbid as expensive.
        ours = {"terms": {"_binsync.owner": [f"{self.deployment}/{name}" for name in checkpoint.rules]}}
        present = [f"{self.deployment}/{name}" for name, rule in checkpoint.rules.items() if rule.definition]
        for name in {name for footprint in footprints.values() for name in footprint.indices}:
            # A rule may have left an index that others still use. An adopted index holds documents of nobody's.
            kept = {"terms": {"_binsync.owner": present}} if is_redone(name, job, footprints) else ours
            kept = owned if self.current[name].building else kept  # A previous index may hold former rules' documents.
            left = [{"bool": {"filter": ours, "must_not": kept}}] if name in own else []
            index = self.current[name].building or self.current[name].live
            self.client.refresh(index)
            request = {"size": 5 * PAGE, "_source": False, "sort": ["_doc"]}
            hits = self.client.search(index, request | {"query": {"bool": {"should": [old, ahead, *left]}}})
            if not hits and name in own:
                hits = strangers.find(self.client, job, index, ours, request)
            if not hits:
                continue
            if highest := self._delete(name, index, hits, job.epoch):  # Our copy has yielded to these, too.
                checkpoint.clock = max(checkpoint.clock, highest)
                checkpoint.make_due(job.causes)
            return bool(highest)
        built = {n: d for rule in job.causes for n, d in footprints[rule].indices.items() if self.current[n].building}
        paused = [f"{self.deployment}/{name}" for name, rule in checkpoint.rules.items() if rule.paused]
        return self._switch(built, old, job.epoch, paused)

    def _delete(self, name: str, index: str, hits: Iterable[Json], epoch: int) -> int:
        """The highest clock of those that stay because they seem to be later writes of ours; else 0."""
        conflicts = Conflicts(self.state, name, index, epoch, flying={})
        conflicts.overrule(delete(self.client, index, map(address_of, hits), epoch))
        return conflicts.yielded_to

    def _switch(self, built: dict[str, Json], old: Json, epoch: int, paused: list[str]) -> bool:
        if not all(self.indices.finish_loading(self.current[name], definition) for name, definition in built.items()):
            return False
        for name, state in [(name, self.current[name]) for name in built]:
            rejected = (letter.entry for letter in self.state.letters() if letter.target == name)
            state.would_lose = sum(1 for _ in self.indices.present(state.live, rejected)) if state.live else 0
            if state.live and paused:  # Their documents are not in the new index.
                theirs = {"query": {"terms": {"_binsync.owner": paused}}}
                state.would_lose += self.client.call("POST", state.live, "_count", body=theirs)["count"]
            if not state.would_lose:
                self.current[name] = self.indices.switch(name, state)
                continue
            # The live index stays, so it is swept too; but not of rows whose new form only it has rejected.
            for hits in self.client.scroll(state.live, {"query": old, "_source": False}):
                kept = set(self.indices.present(state.building, (hit["_id"] for hit in hits)))
                self._delete(name, state.live, (hit for hit in hits if hit["_id"] not in kept), epoch)
        return True


def is_redone(index: str, job: Reconcile, footprints: OwnedByRule) -> bool:
    """Whether each of its rules is new, edited or resynced. Only then do a removed or renamed rule's documents go."""
    causes = [job.causes.get(rule) for rule, footprint in footprints.items() if index in footprint.indices]
    return all(cause and (cause.first_start or cause.is_asked) for cause in causes)
