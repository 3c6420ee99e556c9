source: {url: "mysql://binsync@db/shop"}
sinks: {cache: {redis: "redis://cache"}, search: {opensearch: "http://search"}}
rules:
  plain: {table: t, to: [{sink: cache, invalidate: "a:{id}", start: sweep}]}
  joined:
    to:
      - {mappings: {properties: {z: {type: long}, a: {type: ip}}}, settings: {b: 1}, routing: "{r}", id: "{id}", index: t, sink: search}
      - {again_after: 1.5, start: now, when_changed: [a], invalidate: ["b:{id}", "é:*"], sink: cache}
      - {start: now, when_changed: [a], bump: "c:{id}", sink: cache}
      - {ttl: 60, string: "d:{id}", sink: cache}
      - {ttl: 60, hash: "e:{id}", sink: cache}
      - {member: "{id}", set: f, sink: cache}
      - {score: a, member: "{id}", zset: g, sink: cache}
    transform: "every_key:shape"
    include:
      z:
        include: {y: {value: a, join: {b: a, a: b}, one: u}}
        nested: true
        limit: 3
        order_by: a DESC
        fields: [b, a]
        where: a > 1
        when: b > 1
        through: {where: c > 1, to: {a: b}, from: {b: a}, table: link}
        many: u
      b: {key: a, value: b, many: u}
      a: {count: u}
    fields: [id, a]
    where: a > 0
    table: "other.t_*"
  fed: {table: t, fields: "*", to: [{maxlen: 5, stream: h, sink: cache}, {stream: i, sink: cache}]}
