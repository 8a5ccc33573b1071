//! The panel with a line for each device.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Styled, Stylize};
use ratatui::text::{Line, Span};
use smitap::Status;

use super::canvas::{Canvas, Pen, line_width};
use super::style::{FAINT, HEADING, alarm_colour, amount, colour, figure, framed, level, panel};
use super::view::{Cursor, DeviceRow, Gauges, Quantity, Scroll, View};
use crate::render::summary::layout::margin;
use crate::render::text::plain;

/// The frame and the headings.
const OVERHEAD: u16 = 3;
const LONGEST_BAR: usize = 24;

/// The widths that depend on the screen and on the GPUs.
struct Widths {
    gap: usize,
    number: usize,
    power: usize,
    memory: usize,
    throttle: usize,
    bar: usize,
    history: usize,
}

impl Widths {
    fn of(view: &View, lines: &[Range<usize>], room: usize) -> Self {
        let number = lines.iter().map(|line| number(line).len()).fold(3, usize::max);
        let widest = |quantity| {
            let scales = view.devices.iter().filter_map(|row| row.gauges.full_scale(quantity));
            scales.max().map_or(6, |scale| 2 * digits(quantity, scale).len().max(3) + 2)
        };
        let (gap, throttle) = if room >= 106 { (2, 13) } else { (1, 8) };
        let (power, memory) = (widest(Quantity::Power), widest(Quantity::Memory));
        // The bracket, activity, temperature, clock and energy take 22, and each bar has a blank after it.
        let spare = room.saturating_sub(22 + number + power + memory + throttle + 7 * gap + 3);
        let bar = if spare >= 42 { (spare / 4).min(LONGEST_BAR) } else { spare / 3 };
        Self {
            gap,
            number,
            power,
            memory,
            throttle,
            bar,
            history: (spare - 3 * bar).saturating_sub(gap) * usize::from(spare >= 42),
        }
    }
}

/// The rows that the panel needs to show this many lines.
pub fn height(lines: usize) -> u16 {
    lines as u16 + OVERHEAD
}

fn number(line: &Range<usize>) -> String {
    if line.len() > 1 { format!("{}-{}", line.start, line.end - 1) } else { line.start.to_string() }
}

/// `lines` has the devices of each line of the list.
pub fn draw(canvas: &mut Canvas, area: Rect, view: &View, lines: &[Range<usize>], cursor: &mut Cursor) {
    let (count, room) = (view.devices.len(), usize::from(area.width.saturating_sub(4)).max(1));
    // When the lines do not all fit, a strip with a character for each device stands under them.
    let strip = if area.height < height(lines.len()) { count.div_ceil(room) } else { 0 };
    let page = usize::from(area.height.saturating_sub(OVERHEAD)).saturating_sub(strip).clamp(1, lines.len());
    let line_of = |device| lines.partition_point(|line| line.end <= device);
    let (top, selected) = (line_of(cursor.devices.first), cursor.selected.map(line_of));
    let top =
        selected.map_or(top, |line| top.clamp((line + 1).saturating_sub(page), line)).min(lines.len() - page);
    let shown = &lines[top..top + page];
    let in_sight = shown[0].start..shown[page - 1].end;
    cursor.devices = Scroll { first: in_sight.start, page: in_sight.len() };

    let totals = totals(view);
    let mut block =
        panel(heading(view, (room + 2).saturating_sub(line_width(&totals)))).title(totals.right_aligned());
    if strip > 0 {
        block = block
            .title_bottom(Line::from(format!(" {} of 0-{} ", number(&in_sight), count - 1)).right_aligned());
    } else if lines.len() < count {
        block = block.title_bottom(
            Line::from(format!(" select one of 0-{} to unfold its GPU ", count - 1)).right_aligned(),
        );
    }
    if view.alarms.is_empty() {
        block = block.title_bottom(" no findings ".green());
    }
    let (inner, widths) = (framed(block, area, canvas), Widths::of(view, lines, room));
    let mut rows = inner.rows();
    rows.next().into_iter().for_each(|row| headings(&mut canvas.pen(row), &widths));
    for (own, row) in shown.iter().zip(&mut rows) {
        line(&mut canvas.pen(row), view, own, &widths, cursor.selected == Some(own.start));
    }
    for (devices, row) in view.devices.chunks(count.div_ceil(strip.max(1))).take(strip).zip(rows) {
        let mut pen = canvas.pen(row);
        for (character, style) in devices.iter().map(|device| mark(view, device)) {
            pen.repeat(character, 1, style);
        }
    }
}

fn heading(view: &View, room: usize) -> Line<'static> {
    let first = &view.devices[0].device;
    let packages = view.devices.iter().filter(|row| row.device.package_owner == row.device.index).count();
    let is_uniform = view.devices.iter().all(|row| row.device.name == first.name);
    let model = first
        .name
        .trim_start_matches("AMD ")
        .trim_start_matches("Instinct ")
        .trim_end_matches(" (simulated)");
    let models = format!("{packages} × {} ", if is_uniform { plain(model) } else { "GPU".into() });
    let host = if view.simulated { "simulated ".yellow() } else { Span::from(plain(&view.host) + " ") };
    let mut line = Line::from(vec![" smitap ".bold().cyan(), host, "· ".set_style(FAINT), models.into()]);
    // The totals at the right matter more than the end of this.
    while line_width(&line) > room && line.spans.len() > 1 {
        line.spans.pop();
    }
    line
}

fn totals(view: &View) -> Line<'static> {
    let (seconds, node) = (view.elapsed.as_secs(), &view.node);
    let margin =
        Some(margin(view.energy)).filter(|_| view.energy.uncertainty().is_some_and(|share| share < 1.0));
    let within = margin.map(|margin| format!(" ± {margin} %")).unwrap_or_default();
    let time = format!("{within} in {}:{:02}:{:02} ", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let (power, energy) = (figure(node, Quantity::Power), figure(node, Quantity::Energy));
    Line::from(vec![format!(" {power} ").bold(), "· ".set_style(FAINT), energy.bold(), time.into()])
}

fn headings(pen: &mut Pen, widths: &Widths) {
    let &Widths { gap, number, power, memory, throttle, bar, history } = widths;
    pen.right("GPU", number + 1, HEADING);
    for (heading, width) in [
        ("POWER", bar + 1 + power),
        ("ACTIVITY", bar + 5),
        ("MEMORY", bar + 1 + memory),
        (" TEMP", 0),
        (" MHz", 0),
        ("THROTTLE", throttle),
        ("  ENERGY", 0),
        (if history > 0 { "HISTORY" } else { "" }, 0),
    ] {
        pen.skip(gap).left(heading, width, HEADING);
    }
}

/// A value without its unit.
fn digits(quantity: Quantity, value: i64) -> String {
    let mut text = amount(quantity, value);
    text.truncate(text.find(' ').unwrap_or(text.len()));
    text
}

/// The line of one device, or of all partitions of a GPU. What it shares with an earlier line of its package is blank.
fn line(pen: &mut Pen, view: &View, devices: &Range<usize>, widths: &Widths, is_selected: bool) {
    let (device, row, gauges) = (devices.start, &view.devices[devices.start], view.gauges(devices));
    let own = |quantity, text: String| {
        if view.showing(device, quantity).device.index == device { text } else { String::new() }
    };
    let of_scale = |quantity, unit| match (gauges.value(quantity), gauges.full_scale(quantity)) {
        (Some(value), Some(scale)) => digits(quantity, value) + "/" + &digits(quantity, scale) + unit,
        (Some(value), None) => digits(quantity, value) + unit,
        (None, _) => own(quantity, "-".into()),
    };
    let (label, gap) = (number(devices), widths.gap);
    let style = worst_colour(view, devices).map_or(HEADING, |colour| HEADING.fg(colour));
    let style = if is_selected { style.reversed() } else { style };
    pen.right(bracket(view, devices), widths.number + 1 - label.len().max(3), FAINT);
    pen.repeat(' ', 3usize.saturating_sub(label.len()), style).text(&label, style);
    for (quantity, text, width) in [
        (Quantity::Power, of_scale(Quantity::Power, "W"), widths.power),
        (Quantity::Activity, figure(gauges, Quantity::Activity), 4),
        (Quantity::Memory, of_scale(Quantity::Memory, "G"), widths.memory),
    ] {
        bar(pen.skip(gap), gauges, quantity, widths.bar);
        pen.skip(1).right(&text, width, Style::new());
    }
    let heat = gauges.share(Quantity::Temperature).map(|share| colour(Quantity::Temperature, share));
    let heat = Style::new().fg(heat.filter(|colour| *colour != Color::Blue).unwrap_or(Color::Reset));
    let clock = gauges.value(Quantity::Clock).map_or_else(|| "-".into(), |mhz| mhz.to_string());
    let (state, style) = state(row, widths.throttle);
    pen.skip(gap).right(&own(Quantity::Temperature, figure(gauges, Quantity::Temperature)), 5, heat);
    pen.skip(gap).right(&clock, 4, Style::new());
    pen.skip(gap).left(&own(Quantity::Temperature, state), widths.throttle, style);
    pen.skip(gap).right(&own(Quantity::Energy, figure(gauges, Quantity::Energy)), 8, Style::new());
    recent(pen.skip(gap), gauges, widths.history);
}

/// The piece of the bracket that joins the dies or partitions of one package.
fn bracket(view: &View, line: &Range<usize>) -> &'static str {
    let package = |device: Option<usize>| Some(view.devices.get(device?)?.device.package);
    let [above, below] =
        [line.start.checked_sub(1), Some(line.end)].map(|other| package(other) == package(Some(line.start)));
    match (above, below) {
        (false, false) => " ",
        (false, true) => "╭",
        (true, true) => "│",
        (true, false) => "╰",
    }
}

fn bar(pen: &mut Pen, gauges: &Gauges, quantity: Quantity, width: usize) {
    let Some(share) = gauges.share(quantity) else {
        pen.skip(width);
        return;
    };
    let filled = ((share * width as f64).round() as usize).min(width);
    pen.repeat('■', filled, Style::new().fg(colour(quantity, share))).repeat('·', width - filled, FAINT);
}

/// Why the GPU gives no values, or else what throttles it.
fn state(row: &DeviceRow, width: usize) -> (String, Style) {
    let statuses = [Quantity::Temperature, Quantity::Activity]
        .map(|quantity| row.gauges.get(quantity).map(|r| r.status()));
    let trouble =
        statuses.into_iter().flatten().find(|status| !status.has_value() && *status != Status::Unsupported);
    match (trouble, row.throttling) {
        (Some(Status::Asleep), _) => ("asleep".into(), FAINT),
        (Some(status), _) => (status.name().chars().take(width).collect(), HEADING.red()),
        (_, Some((cause, share @ 0.005..))) => {
            let full = format!("{} {:.0}%", cause.word, 100.0 * share);
            let style = match (cause.matters_at(share), cause.is_heat) {
                (true, true) => HEADING.red(),
                (true, false) => Style::new().yellow(),
                (false, _) => FAINT,
            };
            (if full.len() <= width { full } else { cause.word.into() }, style)
        }
        (_, Some(_)) => ("none".into(), FAINT),
        (_, None) => ("-".into(), FAINT),
    }
}

/// The activity of the last frames, the newest at the right.
fn recent(pen: &mut Pen, gauges: &Gauges, width: usize) {
    let past = gauges.history(Quantity::Activity).take(width).rev();
    pen.skip(width - past.len());
    for percent in past {
        // The top eighth stays free, so that the lines of neighbouring devices do not run together.
        pen.repeat(percent.map_or(' ', |percent| level(percent as f64 / 120.0)), 1, Style::new().green());
    }
}

fn worst_colour(view: &View, devices: &Range<usize>) -> Option<Color> {
    view.alarms
        .iter()
        .find(|alarm| alarm.devices.iter().any(|device| devices.contains(device)))
        .map(alarm_colour)
}

/// A device in the strip: its activity, or a mark if it has a finding.
fn mark(view: &View, row: &DeviceRow) -> (char, Style) {
    match (
        worst_colour(view, &(row.device.index..row.device.index + 1)),
        row.gauges.share(Quantity::Activity),
    ) {
        (Some(colour), _) => ('!', HEADING.fg(colour)),
        (None, Some(share)) => (level(share / 1.2), Style::new().green()),
        (None, None) => ('·', FAINT),
    }
}
