from tests.agent import documents, keys
from tests.faults import eventually
from tests.scenes import INDEX, STRING, assert_index_is_right, assert_keys_are_right, fill, indices, rule, truth


def test_what_exists_is_refused_with_nothing_written_until_it_is_adopted(db, agent, opensearch, redis_server):
    fill(db)
    client = opensearch.client
    client.indices.create(index="t", body={"mappings": {"dynamic": "strict", "properties": {"v": {"type": "keyword"}}}})
    client.index(index="t", id="1", body={"v": "theirs"}, version=2**61, version_type="external")
    client.index(index="t", id="99", body={"v": "theirs"}, refresh=True)
    for index in "old-1", "old-2":
        client.indices.create(index=index, body={"aliases": {"both": {}}})
        client.index(index=index, id="1", body={"v": "theirs"}, refresh=True)
    agent.configure(
        {"t": rule(INDEX | {"settings": {"refresh_interval": "7s"}}, STRING), "u": rule(INDEX | {"index": "both"})}
    )
    said = agent.call("run", status=1).stderr
    assert "`t` exists already" in said and "`both` exists already" in said and "resync --adopt" in said
    assert indices(opensearch) == ["old-1", "old-2", "t"] and redis_server.client.dbsize() == 0

    agent.call("resync", "--adopt")
    assert_index_is_right(db, opensearch)
    assert_keys_are_right(db, redis_server)
    assert documents(opensearch, "both") == truth(db)
    assert documents(opensearch, "old-1") == {"1": {"v": "theirs"}}
    about = client.indices.get(index="t")["t"]
    assert about["settings"]["index"]["refresh_interval"] == "7s"
    assert about["mappings"]["properties"]["v"] == {"type": "keyword"}


def test_a_name_that_passes_to_another_index_is_not_followed(db, agent, opensearch):
    fill(db)
    process = agent.configure({"t": rule(INDEX)}).start()
    agent.wait()
    opensearch.client.index(index="theirs", id="99", body={"v": "theirs"}, refresh=True)
    moves = [{"remove": {"index": "t-*", "alias": "t"}}, {"add": {"index": "theirs", "alias": "t"}}]
    opensearch.client.indices.update_aliases(body={"actions": moves})
    assert "exists already" in eventually(lambda: agent.events("stopped"))[0]["cause"]
    assert process.wait(30) == 1
    assert documents(opensearch, "theirs") == {"99": {"v": "theirs"}}


def test_only_keys_that_fit_a_template_are_refused_or_removed(db, agent, redis_server):
    fill(db, 1)
    bystanders = dict.fromkeys(
        ["t:count", "t:07", "t:1:x", "t:1\n", "ax:1", "a?:1", "page:x", "pages:1", "late:1"], "x"
    )
    redis_server.client.mset(bystanders | {"t:9": "theirs", "[a]?\\.:9": "theirs", "page:9": "cached"})
    cached = [
        {"sink": "cache", "invalidate": "page:{id}"},
        {"sink": "cache", "invalidate": "late:{id}", "start": "now"},
    ]
    agent.configure({"t": rule(STRING, *cached), "glob": rule(STRING | {"string": "[a]?\\.:{id}"})})
    before = keys(redis_server)
    assert agent.once(status=1).stderr.count("exist already") == 2
    assert redis_server.client.dbsize() == len(before)
    assert "rule `glob`" in agent.call("resync", "t", "--adopt", status=1).stderr
    assert keys(redis_server) == before

    agent.call("resync", "--adopt")
    del bystanders["late:1"]  # `start: now` spares it only from a first start, not from a resync.
    assert keys(redis_server) == bystanders | truth(db, "t:") | truth(db, "[a]?\\.:")


def test_a_first_start_deletes_cached_keys_unless_told_to_start_now(db, agent, redis_server):
    fill(db, 1)
    redis_server.client.mset(dict.fromkeys(["[ab]:9", "a:9", "[ab]:x", "late:9"], "x"))
    cached = [
        {"sink": "cache", "invalidate": "[ab]:{id}"},
        {"sink": "cache", "invalidate": "late:{id}", "start": "now"},
    ]
    agent.configure({"t": rule(*cached)}).once()
    assert keys(redis_server).keys() == {"a:9", "[ab]:x", "late:9"}
