"""Parses a trace with Perfetto's own protos, checks what its importer relies on, and prints the tracks as JSON."""

# mypy: disable-error-code="import-not-found,import-untyped"

import json
import sys
from pathlib import Path
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import (
    Trace,
    TrackDescriptor,
    TrackEvent,
)


def check_fields_are_known(message: Any) -> None:
    assert len(UnknownFieldSet(message)) == 0, message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                check_fields_are_known(inner)


def notes(annotations: Any) -> dict[str, Any]:
    def value(annotation: Any) -> Any:
        kind = annotation.WhichOneof("value")
        return getattr(annotation, kind) if kind else [notes(item.dict_entries) for item in annotation.array_values]

    return {annotation.name: value(annotation) for annotation in annotations}


def tracks_of(trace: Any) -> list[dict[str, Any]]:
    tracks: dict[int, dict[str, Any]] = {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id > 1
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid != 0 and track.uuid not in tracks
            assert not track.HasField("parent_uuid") or track.parent_uuid in tracks
            unit = track.counter.unit_name if track.HasField("counter") else None
            ranked = track.child_ordering == TrackDescriptor.EXPLICIT
            rank = track.sibling_order_rank if tracks.get(track.parent_uuid, {}).get("ranked") else None
            tracks[track.uuid] = {"name": track.name, "unit": unit, "ranked": ranked, "rank": rank, "events": []}
        if packet.HasField("track_event"):
            event = packet.track_event
            track = tracks[event.track_uuid]
            field = event.WhichOneof("counter_value_field")
            assert (event.type == TrackEvent.TYPE_COUNTER) == (track["unit"] is not None) == (field is not None)
            assert not track["events"] or track["events"][-1]["time_ns"] <= packet.timestamp
            track["events"].append(
                {
                    "time_ns": packet.timestamp,
                    "type": TrackEvent.Type.Name(event.type),
                    "name": event.name,
                    "value": getattr(event, field) if field else None,
                    "notes": notes(event.debug_annotations),
                }
            )
    return list(tracks.values())


if __name__ == "__main__":
    parsed = Trace.FromString(Path(sys.argv[1]).read_bytes())
    check_fields_are_known(parsed)
    json.dump(tracks_of(parsed), sys.stdout)
