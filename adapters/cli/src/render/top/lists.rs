//! The panels of findings and of processes.

use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Cell};
use super::style::{FAINT, HEADING, Panel, alarm_colour, framed, panel, title};
use super::view::{Cursor, Focus, Scroll, View};
use crate::render::processes::{HEADER, ProcessRow};
use crate::render::text::plain;

const KEYS: [(&str, &str); 4] = [("↑↓", "move"), ("tab", "list"), ("esc", "all"), ("q", "quit")];

/// The frame of a list with room for `page` of its `count` entries. It says which are shown, if not all are.
fn list_panel(name: &str, has_focus: bool, scroll: &mut Scroll, page: u16, count: usize) -> Panel {
    let page = usize::from(page);
    *scroll = Scroll { first: scroll.first.min(count.saturating_sub(page)), page };
    let block = panel(if has_focus { title(name).reversed() } else { title(name) });
    let place = format!(" {}-{} of {count} ", scroll.first + 1, scroll.first + page);
    if count > page { block.title(Line::from(place).right_aligned()) } else { block }
}

/// Draws a line, with a mark at its end if it is cut.
fn put(canvas: &mut Canvas, row: Rect, line: &Line<'_>) {
    if canvas.pen(row).line(line).is_cut() {
        canvas.set(row.right(), row.y, Cell::new('…', Style::new().into()));
    }
}

/// The findings about the selected device come first.
pub fn findings(canvas: &mut Canvas, area: Rect, view: &View, cursor: &mut Cursor) {
    let mut alarms: Vec<_> = view.alarms.iter().collect();
    alarms.sort_by_key(|alarm| cursor.selected.is_some_and(|device| !alarm.devices.contains(&device)));
    if alarms.is_empty() && cursor.focus == Focus::Findings {
        cursor.focus = Focus::Devices;
    }
    let (has_focus, page) = (cursor.focus == Focus::Findings, area.height.saturating_sub(2));
    let inner =
        framed(list_panel("Findings", has_focus, &mut cursor.findings, page, alarms.len()), area, canvas);
    for (alarm, row) in alarms[cursor.findings.first..].iter().zip(inner.rows()) {
        put(canvas, row, &Line::from(vec!["! ".bold().fg(alarm_colour(alarm)), plain(&alarm.text).into()]));
    }
}

/// The processes of the selected device or of all, those with the most memory first.
fn chosen_processes(view: &View, selected: Option<usize>) -> Vec<&ProcessRow> {
    let all = view.processes.iter().flatten();
    let mut rows: Vec<_> =
        all.filter(|row| selected.is_none_or(|device| device == row.process.device)).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.process.vram_bytes.unwrap_or(0)));
    rows
}

pub fn processes(canvas: &mut Canvas, area: Rect, view: &View, cursor: &mut Cursor) {
    let (selected, rows) = (cursor.selected, chosen_processes(view, cursor.selected));
    let name = selected.map_or_else(|| "Processes".into(), |device| format!("Processes of GPU {device}"));
    let keys = KEYS
        .into_iter()
        .flat_map(|(key, action)| [format!(" {key}").bold().cyan(), format!(" {action} ").into()]);
    let (has_focus, page) = (cursor.focus == Focus::Processes, area.height.saturating_sub(3));
    let mut block = list_panel(&name, has_focus, &mut cursor.processes, page, rows.len());
    if view.unlisted > 0 {
        block =
            block.title_bottom(Span::styled(format!(" unknown on {} of the devices ", view.unlisted), FAINT));
    }
    let inner = framed(block.title_bottom(Line::from_iter(keys).right_aligned()), area, canvas);
    let job_width = rows.iter().filter_map(|row| row.job()).map(|job| job.chars().count().clamp(3, 14)).max();
    let line = |[gpu, pid, user, job, vram, gtt, units, command]: [String; HEADER.len()]| {
        let (user, command) = (plain(&user), plain(&command));
        let gtt = if area.width >= 100 { format!("  {gtt:>10}") } else { String::new() };
        let job = job_width.map(|width| format!("  {:width$.width$}", plain(&job))).unwrap_or_default();
        format!("{gpu:>4}  {pid:>7}  {user:10.10}{job}  {vram:>10}{gtt}  {units:>3}  {command}")
    };
    let none =
        (rows.is_empty() && view.processes.is_some() && view.unlisted == 0).then(|| (" none".into(), FAINT));
    let body = rows[cursor.processes.first..].iter().map(|row| (line(row.cells()), Style::new())).chain(none);
    for ((text, style), row) in
        [(line(HEADER.map(String::from)), HEADING)].into_iter().chain(body).zip(inner.rows())
    {
        put(canvas, row, &Line::styled(text, style));
    }
}
