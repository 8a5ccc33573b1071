//! What the keys do to the selection and to the lists that scroll.

use ratatui::crossterm::event::KeyCode;

use crate::render::top::{Cursor, Focus, Scroll};

pub fn steer(cursor: &mut Cursor, key: KeyCode, devices: usize) {
    let is_paging = matches!(key, KeyCode::PageDown | KeyCode::PageUp);
    match (key, cursor.focus) {
        (KeyCode::Esc, _) => *cursor = Cursor::default(),
        (KeyCode::Tab, Focus::Devices) => cursor.focus = Focus::Processes,
        (KeyCode::Tab, Focus::Processes) if cursor.findings.page > 0 => cursor.focus = Focus::Findings,
        (KeyCode::Tab, _) => cursor.focus = Focus::Devices,
        (_, Focus::Processes) => scroll(&mut cursor.processes, key),
        (_, Focus::Findings) => scroll(&mut cursor.findings, key),
        // A list of devices that is all in sight has no pages.
        (_, Focus::Devices) if is_paging && cursor.devices.page >= devices => {
            scroll(&mut cursor.processes, key)
        }
        (_, Focus::Devices) => select(cursor, key, devices),
    }
}

/// Drawing a list brings a position that is past its end back.
fn scroll(list: &mut Scroll, key: KeyCode) {
    list.first = match key {
        KeyCode::Down | KeyCode::Char('j') => list.first.saturating_add(1),
        KeyCode::Up | KeyCode::Char('k') => list.first.saturating_sub(1),
        KeyCode::PageDown => list.first.saturating_add(list.page),
        KeyCode::PageUp => list.first.saturating_sub(list.page),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        _ => list.first,
    };
}

fn select(cursor: &mut Cursor, key: KeyCode, devices: usize) {
    let (selected, Scroll { first, page }) = (cursor.selected, cursor.devices);
    let next = match key {
        KeyCode::Down | KeyCode::Char('j') => Some(selected.map_or(first, |device| device + 1)),
        KeyCode::Up | KeyCode::Char('k') => selected.and_then(|device| device.checked_sub(1)),
        KeyCode::PageDown => Some(selected.unwrap_or(first) + page),
        KeyCode::PageUp => Some(selected.unwrap_or(first).saturating_sub(page)),
        KeyCode::Home | KeyCode::Char('g') => Some(0),
        KeyCode::End | KeyCode::Char('G') => Some(devices),
        _ => return,
    };
    cursor.selected = next.map(|device| device.min(devices - 1));
    (cursor.processes.first, cursor.findings.first) = (0, 0);
}
