//! The panels of findings and of processes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Block;

use super::style::{FAINT, HEADING, finding_colour, framed, panel, title};
use super::view::View;
use crate::render::processes::{HEADER, ProcessRow};
use crate::render::text::plain;

const KEYS: [(&str, &str); 3] = [("↑↓", "select"), ("esc", "all"), ("q", "quit")];

/// Says in a panel's frame how many of its entries have no room.
fn with_rest(block: Block<'_>, rest: usize) -> Block<'_> {
    if rest == 0 { block } else { block.title(Line::from(format!(" and {rest} more ")).right_aligned()) }
}

/// Draws a line, with a mark at its end if it is cut.
fn put(buffer: &mut Buffer, row: Rect, line: &Line<'_>) {
    buffer.set_line(row.x, row.y, line, row.width);
    if line.width() > row.width.into() {
        buffer[(row.right(), row.y)].set_char('…');
    }
}

/// The findings about the selected device come first.
pub fn findings(buffer: &mut Buffer, area: Rect, view: &View, selected: Option<usize>) {
    let mut findings: Vec<_> = view.findings.iter().collect();
    findings.sort_by_key(|finding| finding.device != selected);
    let rest = findings.len().saturating_sub(area.height.saturating_sub(2).into());
    let inner = framed(with_rest(panel(title("Findings")), rest), area, buffer);
    for (finding, row) in findings.into_iter().zip(inner.rows()) {
        let line =
            Line::from(vec!["! ".bold().fg(finding_colour(finding.kind)), plain(&finding.text).into()]);
        put(buffer, row, &line);
    }
}

/// The processes of the selected device or of all, those with the most memory first.
pub fn chosen_processes(view: &View, selected: Option<usize>) -> Vec<&ProcessRow> {
    let all = view.processes.iter().flatten();
    let mut rows: Vec<_> =
        all.filter(|row| selected.is_none_or(|device| device == row.process.device)).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.process.vram_bytes.unwrap_or(0)));
    rows
}

pub fn processes(buffer: &mut Buffer, area: Rect, view: &View, selected: Option<usize>) {
    let rows = chosen_processes(view, selected);
    let name = selected.map_or_else(|| "Processes".into(), |device| format!("Processes of GPU {device}"));
    let keys = KEYS
        .into_iter()
        .flat_map(|(key, action)| [format!(" {key}").bold().cyan(), format!(" {action} ").into()]);
    let room = usize::from(area.height.saturating_sub(3));
    let mut block = with_rest(panel(title(&name)), rows.len().saturating_sub(room));
    if view.unlisted > 0 {
        block =
            block.title_bottom(Span::styled(format!(" unknown on {} of the devices ", view.unlisted), FAINT));
    }
    let inner = framed(block.title_bottom(Line::from_iter(keys).right_aligned()), area, buffer);
    let line = |[gpu, pid, user, vram, gtt, units, command]: [String; HEADER.len()]| {
        let (user, command) = (plain(&user), plain(&command));
        let gtt = if area.width >= 100 { format!("  {gtt:>10}") } else { String::new() };
        format!("{gpu:>4}  {pid:>7}  {user:10.10}  {vram:>10}{gtt}  {units:>3}  {command}")
    };
    let none =
        (rows.is_empty() && view.processes.is_some() && view.unlisted == 0).then(|| (" none".into(), FAINT));
    let body = rows.iter().map(|row| (line(row.cells()), Style::new())).chain(none);
    for ((text, style), row) in
        [(line(HEADER.map(String::from)), HEADING)].into_iter().chain(body).zip(inner.rows())
    {
        put(buffer, row, &Line::styled(text, style));
    }
}
