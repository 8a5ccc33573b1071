//! The live screen: devices, their history, findings and processes, one panel under another.

mod ascii;
mod canvas;
mod charts;
mod devices;
mod lists;
mod style;
mod view;

pub use canvas::Canvas;
use ratatui::layout::Rect;
use ratatui::style::Style;
pub use view::{Alarm, Cursor, DeviceRow, Focus, Gauges, Quantity, Scroll, View};

/// The least screen on which all panels fit. A multiplexer or a prompt may take some of the usual 24 rows.
const LEAST: (u16, u16) = (80, 20);
const LEAST_CHARTS: u16 = 5;
const MOST_CHARTS: u16 = 22;
const LEAST_PROCESSES: u16 = 4;

/// What the terminal can show.
#[derive(Clone, Copy)]
pub struct Look {
    pub colours: bool,
    pub unicode: bool,
}

pub fn draw(canvas: &mut Canvas, view: &View, cursor: &mut Cursor, look: Look) {
    let area = canvas.area;
    if area.width < LEAST.0 || area.height < LEAST.1 {
        let text = format!("top needs {} x {} or more; q quits", LEAST.0, LEAST.1);
        area.rows().take(1).for_each(|row| _ = canvas.pen(row).text(&text, Style::new()));
        return;
    }
    let findings = match view.alarms.len().min(usize::from(area.height / 6)) as u16 {
        0 => 0,
        lines => lines + 2,
    };
    let room = area.height - findings;
    let folded = devices::height(view.devices.len()) > room - LEAST_CHARTS - LEAST_PROCESSES;
    let lines = view.lines(folded, cursor.selected);
    // Showing every GPU matters more than the charts. A list that must scroll anyway leaves them a fair share.
    let devices = match devices::height(view.lines(folded, None).len()) <= room - LEAST_PROCESSES {
        true => devices::height(lines.len()).min(room - LEAST_PROCESSES),
        false => (room - LEAST_CHARTS - LEAST_PROCESSES).min(room * 3 / 5),
    };
    let [devices, charts, findings, processes] = panels(area, devices, findings, view);
    devices::draw(canvas, devices, view, &lines, cursor);
    if !charts.is_empty() {
        charts::draw(canvas, charts, view, cursor.selected);
    }
    lists::findings(canvas, findings, view, cursor);
    lists::processes(canvas, processes, view, cursor);
    if !look.colours {
        canvas.drop_colours();
    }
    if !look.unicode {
        ascii::restrict(canvas);
    }
}

/// Charts and processes share the rows that the devices and the findings leave.
fn panels(area: Rect, devices: u16, findings: u16, view: &View) -> [Rect; 4] {
    let rest = area.height - devices - findings;
    let wanted = 3 + view.processes.as_ref().map_or(0, Vec::len).clamp(1, 1000) as u16;
    let charts = match rest >= LEAST_CHARTS + LEAST_PROCESSES {
        true => (rest - wanted.min(rest / 2)).clamp(LEAST_CHARTS, MOST_CHARTS),
        false => 0,
    };
    let mut top = area.y;
    [devices, charts, findings, rest - charts].map(|height| {
        top += height;
        Rect { y: top - height, height, ..area }
    })
}
