//! A trace as Perfetto's own trace processor sees it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::{json_of, workspace};

/// Each track, with its parent's name, its place among its siblings, its values and its slices.
const TRACKS: &str = "with
    points as materialized (select track_id, json_group_array(json_array(ts, json(printf('%!.17g', value)))) as list
        from (select track_id, ts, value from counter order by track_id, ts, id) group by track_id),
    spans as materialized (select track_id, json_group_array(json_object('name', name, 'time_ns', ts, 'ns', dur, 'notes',
            (select json_group_object(key, display_value) from args where args.arg_set_id = own.arg_set_id))) as list
        from (select * from slice order by track_id, ts, id) own group by track_id)
    select json_object('name', track.name, 'parent', parent.name, 'unit', counter_track.unit,
        'rank', extract_arg(track.source_arg_set_id, 'sibling_order_rank'),
        'values', json(ifnull(points.list, '[]')), 'slices', json(ifnull(spans.list, '[]')))
    from track left join track parent on parent.id = track.parent_id left join counter_track on counter_track.id = track.id
    left join points on points.track_id = track.id left join spans on spans.track_id = track.id order by track.id";

/// Perfetto 52 files some errors under `info`, so all but the known harmless statistics count.
const FAULTS: &str = "select json_array(name, value) from stats
    where value > 0 and name not glob '*_duration_ns' and name != 'clock_sync_cache_miss'";

/// The rows of a query that gives one column of JSON. It panics if the import had any fault.
///
/// The first use unpacks the trace processor under `target/`.
pub fn perfetto_rows(trace: &Path, sql: &str) -> Vec<Value> {
    let results =
        json_of(Command::new(workspace().join("tests/perfetto/query.sh")).arg(trace).args([FAULTS, sql]));
    let [faults, rows]: [Vec<Value>; 2] = serde_json::from_value(results).expect("rows for each query");
    assert!(faults.is_empty(), "import faults in {}: {faults:?}", trace.display());
    rows
}

/// Every track: `name`, `parent`, `unit`, `rank`, `values` as pairs of time and value, and `slices` with `name`,
/// `time_ns`, `ns` and `notes`.
pub fn perfetto_tracks(trace: &Path) -> Vec<Value> {
    perfetto_rows(trace, TRACKS)
}
