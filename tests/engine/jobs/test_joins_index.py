"""Joined documents in an index: cascades found by search, and what the derived mapping allows."""

from tests.agent import documents
from tests.engine.oracle import MYSQL, catch_up, index, numbers, only_on, reconciled

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
COLORS = """
    CREATE TABLE color (id INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY);
    CREATE TABLE variant (id INT PRIMARY KEY, t INT, color INT, KEY (t), FOREIGN KEY (color) REFERENCES color (id) {});
    INSERT INTO color VALUES (1), (2); INSERT INTO t VALUES (1), (2); INSERT INTO variant VALUES (1, 1, 1)"""
MOVE_AND_GO = "BEGIN; UPDATE variant SET color = 2; DELETE FROM color WHERE id = 2; COMMIT"
VARIANTS = {"many": "variant", "join": {"id": "t"}, "value": "id"}


def shown(opensearch, name):
    return {int(id): each[name] for id, each in documents(opensearch, "t").items()}


def test_cascades_read_only_the_documents_that_they_reach(db, agent, opensearch):
    db.sql(f"""
        CREATE TABLE topic (id INT PRIMARY KEY); CREATE TABLE brand (id INT PRIMARY KEY);
        CREATE TABLE tag (id INT PRIMARY KEY, topic INT, FOREIGN KEY (topic) REFERENCES topic (id) {BOTH});
        CREATE TABLE t (id INT PRIMARY KEY, b INT,
            FOREIGN KEY (b) REFERENCES brand (id) ON DELETE SET NULL ON UPDATE CASCADE);
        CREATE TABLE t_tag (t INT, tag INT,
            FOREIGN KEY (t) REFERENCES t (id) {BOTH}, FOREIGN KEY (tag) REFERENCES tag (id) {BOTH});
        INSERT INTO topic SELECT n FROM {numbers(1000)}; INSERT INTO brand SELECT id FROM topic;
        INSERT INTO tag SELECT id, id FROM topic; INSERT INTO t SELECT id, id FROM topic;
        INSERT INTO t_tag SELECT id, id FROM topic;
        ANALYZE TABLE topic, brand, tag, t, t_tag""")
    tags = {"through": "t_tag"}
    include = {
        "brand": {"one": "brand", "value": "id"},
        "tags": tags | {"many": "tag", "value": "id"},
        "n": tags | {"count": "tag"},
    }
    agent.configure({"t": index("t", fields=["id"], include=include)}).once()
    db.sql("""
        DELETE FROM tag WHERE id = 1; DELETE FROM topic WHERE id = 2; UPDATE tag SET id = 0 WHERE id = 3;
        DELETE FROM brand WHERE id = 4; UPDATE brand SET id = 0 WHERE id = 5; UPDATE t SET id = 0 WHERE id = 6""")
    assert catch_up(db, agent) < 300
    expected = {id: {"id": id, "brand": id, "tags": [id], "n": 1} for id in range(1, 1001)}
    expected[0] = expected.pop(6)
    untagged = {"tags": [], "n": 0}
    for id, change in {
        0: {"id": 0},
        1: untagged,
        2: untagged,
        3: {"tags": [0]},
        4: {"brand": None},
        5: {"brand": 0},
    }.items():
        expected[id] |= change
    assert documents(opensearch, "t") == {str(id): each for id, each in expected.items()}
    assert not reconciled(agent)


def test_a_row_that_moves_to_a_parent_and_goes_with_it_leaves_no_document(db, agent, opensearch):
    db.sql(COLORS.format(BOTH))
    with agent.configure({"v": index("variant", include={"n": {"count": "t", "join": {"t": "id"}}})}).running():
        db.sql(MOVE_AND_GO)
        agent.wait()
    assert (documents(opensearch, "variant"), reconciled(agent)) == ({}, set())


def test_a_child_that_moves_by_a_minimal_image_and_goes_by_cascade_leaves_its_document(db, agent, opensearch):
    db.sql(COLORS.format(BOTH))
    with agent.configure({"t": index("t", include={"variants": VARIANTS})}).running():
        db.sql(f"SET binlog_row_image = MINIMAL; {MOVE_AND_GO}")
        agent.wait()
    assert shown(opensearch, "variants") == {1: [], 2: []}


def test_set_null_brings_in_a_child_that_moved_while_it_was_kept_out(db, agent, opensearch):
    db.sql(COLORS.format("ON DELETE SET NULL"))
    with agent.configure({"t": index("t", include={"plain": VARIANTS | {"where": "color IS NULL"}})}).running():
        for change in "UPDATE variant SET t = 2", "DELETE FROM color":
            db.sql(change)
            agent.wait()
    assert (shown(opensearch, "plain"), reconciled(agent)) == ({1: [], 2: [1]}, set())


def test_a_cascade_brings_in_a_document_that_a_transform_kept_out(db, agent, opensearch, tmp_path):
    (tmp_path / "colorless.py").write_text("def only(document):\n    return None if document['color'] else document\n")
    db.sql(COLORS.format("ON DELETE SET NULL"))
    color = {"one": "variant", "join": {"id": "t"}, "value": "color"}
    rules = {"t": index("t", include={"color": color}), "variant": index("variant")}
    with agent.configure({name: rule | {"transform": "colorless:only"} for name, rule in rules.items()}).running():
        assert (shown(opensearch, "color"), documents(opensearch, "variant")) == ({2: None}, {})
        db.sql("DELETE FROM color")
        agent.wait()
    assert (shown(opensearch, "color"), list(documents(opensearch, "variant"))) == ({1: None, 2: None}, ["1"])


def test_a_cascade_reaches_more_large_documents_than_one_read_holds(db, agent, opensearch):
    db.sql(f"""{COLORS.format("ON DELETE SET NULL")};
        CREATE TABLE guide (id INT PRIMARY KEY, body JSON);
        INSERT INTO guide VALUES (1, JSON_QUOTE(REPEAT('x', 2500000)));
        INSERT INTO variant SELECT n + 1, 1, 1 FROM {numbers(5)}""")
    guide = {"one": "guide", "join": {"t": "id"}, "value": "body"}
    with agent.configure({"v": index("variant", include={"guide": guide})}).running():
        db.sql("DELETE FROM color")
        agent.wait()
    assert [each["color"] for each in documents(opensearch, "variant").values()] == [None] * 6
    assert not reconciled(agent)


def test_included_fields_can_be_searched_sorted_and_aggregated(db, agent, opensearch):
    only_on(db, *MYSQL)
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY);
        CREATE TABLE offer (id INT PRIMARY KEY, t INT, shop VARCHAR(20), price DECIMAL(6, 2),
            at POINT SRID 4326, extra JSON);
        INSERT INTO t VALUES (1), (2);
        INSERT INTO offer VALUES (1, 1, 'Red Barn', 9.5, ST_SRID(POINT(13.4, 52.5), 4326), '{"size": 3}'),
            (2, 1, 'Blue Hall', 2, NULL, NULL),
            (3, 2, 'Red Barn', 1.25, ST_SRID(POINT(-77, -12), 4326), '{"size": 4}')""")
    offers = {"many": "offer", "join": {"id": "t"}}
    include = {
        "offers": offers | {"fields": ["shop", "price"], "nested": True},
        "flat": offers | {"fields": ["at", "extra", "price"]},
        "shops": offers | {"value": "shop"},
        "prices": offers | {"key": "shop", "value": "price"},
        "n": {"count": "offer", "join": {"id": "t"}},
    }
    own = {"flat": {"properties": {"extra": {"properties": {"size": {"type": "long"}}}}}, "prices": {"dynamic": True}}
    agent.configure({"t": index("t", {"mappings": {"properties": own}}, include=include)}).once()

    def found(**body):
        return [hit["_id"] for hit in opensearch.client.search(index="t", body=body)["hits"]["hits"]]

    cheap_and_red = [{"match": {"offers.shop": "red"}}, {"range": {"offers.price": {"lt": 3}}}]
    assert found(query={"nested": {"path": "offers", "query": {"bool": {"must": cheap_and_red}}}}) == ["2"]
    assert found(query={"geo_distance": {"distance": "20km", "flat.at": {"lat": 52.5, "lon": 13.5}}}) == ["1"]
    assert found(query={"term": {"flat.extra.size": 4}}) == ["2"]
    assert found(query={"exists": {"field": "prices.Blue Hall"}}) == ["1"]
    assert (
        found(sort=["flat.price"])
        == found(sort=["n"])
        == found(sort=[{"shops.keyword": {"order": "asc"}}])[::-1]
        == ["2", "1"]
    )
    reply = opensearch.client.search(index="t", body={"aggs": {"by": {"terms": {"field": "shops.keyword"}}}})
    assert {each["key"]: each["doc_count"] for each in reply["aggregations"]["by"]["buckets"]} == {
        "Red Barn": 2,
        "Blue Hall": 1,
    }
    assert agent.json("verify")["ok"]
