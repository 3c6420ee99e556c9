"""Spatial values as GeoJSON. MySQL stores an SRID and then WKB, always with the longitude first."""

import struct
from typing import Any

from binsync.source.binlog.rows.layout import ByteReader

SRID_WIDTH = 4
POINT, LINE, POLYGON, COLLECTION = 1, 2, 3, 7
NAMES = dict(
    enumerate(
        ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"], 1
    )
)


def geojson(raw: bytes) -> dict[str, Any] | None:
    if not raw:  # What a NOT NULL column holds when it was added to existing rows.
        return None
    reader = ByteReader(raw, SRID_WIDTH)
    shape = _shape(reader)
    if reader:
        raise ValueError("bytes after a shape")
    return shape


def _shape(reader: ByteReader) -> dict[str, Any]:
    order = "><"[reader.integer(1)]

    def number() -> int:
        return int(struct.unpack(order + "I", reader.take(4))[0])

    def points(count: int) -> list[list[float]]:
        return [list(point) for point in struct.iter_unpack(order + "dd", reader.take(16 * count))]

    code = number()
    name = NAMES[code]
    if code == POINT:
        return {"type": name, "coordinates": points(1)[0]}
    if code == LINE:
        return {"type": name, "coordinates": points(number())}
    if code == POLYGON:
        return {"type": name, "coordinates": [points(number()) for _ in range(number())]}
    parts = [_shape(reader) for _ in range(number())]
    if code == COLLECTION:
        return {"type": name, "geometries": parts}
    return {"type": name, "coordinates": [part["coordinates"] for part in parts]}
