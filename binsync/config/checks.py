"""The conditions that span several entries of a config whose entries are each valid."""

from collections import Counter

from binsync.config.faults import Fault, Location, shown
from binsync.config.keys import listing
from binsync.config.kinds import config_of, installed, kind_of, output_sections, sink_sections
from binsync.config.model import Config, Include, has_documents
from binsync.config.sections import Faults, Output, Role
from binsync.config.source_checks import source_faults
from binsync.config.urls import mysql_address
from binsync.model.schema import suggestion

# For each key of an include, those that can't stand beside it.
EXCLUDES = {
    "one": ("key", "limit", "nested"),
    "count": ("fields", "value", "key", "order_by", "limit", "nested", "include"),
    "value": ("fields", "include", "nested"),
    "key": ("nested",),
    "through": ("join",),
}
DEEPEST_INCLUDE = 16  # A search index takes objects 20 deep.
LIST_FIELDS = 'list the columns that may leave MySQL, as in fields: [id, name], or write fields: "*" for all'


def cross_faults(config: Config) -> Faults:
    if bool(config.source.url) == bool(config.source.shards):  # A fault of its keys, which is reported.
        return
    yield from source_faults(config)
    yield from state_faults(config)
    database = min(mysql_address(config.source.history(each).url[0]).database for each in config.source.shard_names)
    outputs = [output for rule in config.rules.values() for output in rule.to]
    writers = Counter((output.sink, output.target) for output in outputs)
    for name, rule in config.rules.items():
        tables = rule.tables(database)
        if tables.database == ("",):
            fix = "write DATABASE.TABLE, or end the source's URL with /DATABASE"
            yield ("rules", name, "table"), Fault(f"nothing says which database {shown(rule.table)} is in", fix)
        needs_fields = has_documents(rule)
        if rule.fields is None and needs_fields:
            yield ("rules", name), Fault(f"rule {shown(name)} writes documents, so it needs `fields`", LIST_FIELDS)
        yield from include_faults(rule.include, ("rules", name), needs_fields)
        for number, output in enumerate(rule.to):
            path = ("rules", name, "to", number)
            yield from sink_faults(config, output, (*path, "sink"))
            if output.role is Role.CHANGE and rule.include:
                cause = "a stream gives rows as they were logged, and the log doesn't say what `include` gave then"
                yield path, Fault(cause, "give the stream a rule of its own, without `include`")
            is_shared = not tables.exact or writers[output.sink, output.target] > 1
            for place, fault in output.faults(is_shared, max(config.source.shard_names, key=len)):
                yield (*path, *place), fault


def state_faults(config: Config) -> Faults:
    keepers = [name for name, sink in config.sinks.items() if config_of(sink).keeps_state]
    kinds = listing([name for name, kind in installed().items() if kind.keeps_state])
    for name, sink in config.sinks.items():
        others = [other for other in keepers if other != name]
        fix = f"write `state: {others[0]}`" if others else f"add a sink with one of {kinds}, and name it as `state`"
        if sink.state is None and name not in keepers:
            cause = f"`{name}` can't keep a checkpoint itself, so it needs `state`"
        elif sink.state is None or sink.state in keepers:
            continue
        elif sink.state in config.sinks:
            cause = f"`{sink.state}` can't keep a checkpoint"
        elif "://" in sink.state:
            cause = "`state` takes the name of a sink, not its URL"
        else:
            cause = f"there is no sink {shown(sink.state)}{suggestion(sink.state, keepers)}"
        yield ("sinks", name, "state"), Fault(cause, fix + ", or remove `state`" * (name in keepers))


def include_faults(includes: dict[str, Include], above: Location, needs_fields: bool) -> Faults:
    for name, include in includes.items():
        path, given = (*above, "include", name), include.model_fields_set
        if len(path[2::2]) > DEEPEST_INCLUDE:
            fix = "leave out the lowest levels, or give their table a rule of its own"
            yield path, Fault(f"includes are nested more than {DEEPEST_INCLUDE} deep", fix)
            continue
        for key in given & EXCLUDES.keys():
            for other in given.intersection(EXCLUDES[key]):
                fix = "write `from` and `to` inside `through`" if other == "join" else "remove one of them"
                yield (*path, other), Fault(f"`{other}` has no meaning beside `{key}`", fix)
        if needs_fields and not (include.count or include.fields or include.value or include.include):
            yield path, Fault(f"the include {shown(name)} needs `fields` or `value`", LIST_FIELDS)
        yield from include_faults(include.include, path, needs_fields)


def sink_faults(config: Config, output: Output, path: Location) -> Faults:
    needed = next(name for name, kind in installed().items() if type(output) in kind.outputs.values())
    fitting = [name for name, sink in config.sinks.items() if kind_of(sink, sink_sections()) == needed]
    if output.sink in fitting:
        return
    fix = f"use {listing(fitting)}" if fitting else f"add a sink with `{needed}: URL` under `sinks`, and name it here"
    if output.sink in config.sinks:
        cause = f"`{kind_of(output, output_sections())}` needs a sink with `{needed}`, which `{output.sink}` is not"
    elif "://" in output.sink:
        cause = "`sink` takes the name of a sink, not its URL"
    else:
        cause = f"there is no sink {shown(output.sink)}{suggestion(output.sink, config.sinks)}"
    yield path, Fault(cause, fix)
