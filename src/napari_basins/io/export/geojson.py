"""Labels as GeoJSON polygons, for QuPath."""

import json
from collections.abc import Mapping
from typing import Any

from ...core.runtime.compilation import Array
from ..atomic import PathLike, atomic_write
from .outlines import trace_outlines


def save_geojson(
    labels: Array, axes: str, path: PathLike, names: Mapping[int, str] | None = None
) -> None:
    """Write one annotation per label and plane. `names` become the classifications."""
    features = []
    for label, frame_index, slice_index, polygons in trace_outlines(labels, axes):
        coordinates = [[ring.tolist() for ring in polygon] for polygon in polygons]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": coordinates}
        if len(polygons) == 1:
            geometry = {"type": "Polygon", "coordinates": coordinates[0]}
        if frame_index or slice_index:
            geometry["plane"] = {"c": -1, "z": slice_index, "t": frame_index}
        properties: dict[str, Any] = {"objectType": "annotation", "name": str(label)}
        if name := (names or {}).get(label):
            properties["classification"] = {"name": name}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
