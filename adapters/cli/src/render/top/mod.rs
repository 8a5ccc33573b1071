//! The live screen: devices, their history, findings and processes, one panel under another.

mod charts;
mod devices;
mod lists;
mod style;
mod view;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
pub use view::{Cursor, Gauges, Quantity, View};

/// The least screen on which all panels fit. A multiplexer or a prompt may take some of the usual 24 rows.
const LEAST: (u16, u16) = (80, 20);
const LEAST_CHARTS: u16 = 5;
const MOST_CHARTS: u16 = 22;
const LEAST_PROCESSES: u16 = 4;

pub fn draw(buffer: &mut Buffer, view: &View, cursor: &mut Cursor, colours: bool) {
    let area = buffer.area;
    if area.width < LEAST.0 || area.height < LEAST.1 {
        let text = format!("top needs {} × {} or more; q quits", LEAST.0, LEAST.1);
        area.rows().take(1).for_each(|row| buffer.set_string(row.x, row.y, &text, Style::new()));
        return;
    }
    let [devices, charts, findings, processes] = panels(area, view);
    devices::draw(buffer, devices, view, cursor);
    charts::draw(buffer, charts, view, cursor.selected);
    lists::findings(buffer, findings, view, cursor.selected);
    lists::processes(buffer, processes, view, cursor.selected);
    if !colours {
        buffer.set_style(area, Style::new().fg(Color::Reset));
    }
}

/// Findings and devices get their rows first, and charts and processes share the rest. The selection changes nothing
/// here, so the panels stay still while it moves.
fn panels(area: Rect, view: &View) -> [Rect; 4] {
    let findings = match view.findings.len().min(usize::from(area.height / 10)) as u16 {
        0 => 0,
        lines => lines + 2,
    };
    let room = area.height - findings;
    let most_devices = room - LEAST_CHARTS - LEAST_PROCESSES;
    // A list that must scroll anyway leaves the other panels a fair share.
    let devices = Some(devices::height(view))
        .filter(|all| *all <= most_devices)
        .unwrap_or(most_devices.min(room * 3 / 5));
    let rest = room - devices;
    let wanted = 3 + view.processes.as_ref().map_or(0, Vec::len).clamp(1, 1000) as u16;
    let charts = (rest - wanted.min(rest / 2)).clamp(LEAST_CHARTS, MOST_CHARTS);
    let mut top = area.y;
    [devices, charts, findings, rest - charts].map(|height| {
        top += height;
        Rect { y: top - height, height, ..area }
    })
}
