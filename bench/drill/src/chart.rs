//! Database load over time: a row for each event and a panel for each strategy, on one scale.

use crate::report::grouped;
use crate::run::Run;
use crate::strategies::Strategy;
use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

const WIDTH: u32 = 920;
const ROW_HEIGHT: u32 = 190;
const AXIS_WIDTH: u32 = 56;
const BIN_MS: u64 = 1000;
const INK: RGBColor = RGBColor(36, 41, 47);
const FAINT: RGBColor = RGBColor(100, 108, 118);
const GRID: RGBColor = RGBColor(228, 231, 235);
const OTHERS: RGBColor = RGBColor(214, 96, 44);
const GUARD: RGBColor = RGBColor(22, 110, 190);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw_overview(path: &Path, all: &[Run]) -> Result<()> {
    let is_shown = |run: &&Run| run.event.is_charted() && run.strategy != Strategy::GuardEarly;
    let shown: Vec<&Run> = all.iter().filter(is_shown).collect();
    draw(path, &shown.chunk_by(|a, b| a.event == b.event).map(<[_]>::to_vec).collect::<Vec<_>>())
}

pub fn draw(path: &Path, rows: &[Vec<&Run>]) -> Result<()> {
    let page = SVGBackend::new(path, (WIDTH, ROW_HEIGHT * rows.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    for (area, runs) in page.split_evenly((rows.len(), 1)).iter().zip(rows) {
        draw_row(&area.margin(8, 4, 10, 4), runs)?;
    }
    Ok(page.present()?)
}

fn draw_row(area: &Area, runs: &[&Run]) -> Result<()> {
    let Some(event) = runs.first().map(|run| run.event) else { return Ok(()) };
    let (heading, panels) = area.split_vertically(26);
    let bold = ("sans-serif", 19, FontStyle::Bold).into_font().color(&INK);
    heading.draw_text(event.title(), &bold, (0, 2))?;
    let right = Pos::new(HPos::Right, VPos::Top);
    let corner = (heading.dim_in_pixel().0 as i32 - 14, 4);
    heading.draw_text("database queries per second", &text(15, FAINT).pos(right), corner)?;

    let top = runs.iter().flat_map(|run| bins(run)).max().unwrap_or(0).max(1) as f64 * 1.05;
    let each = (panels.dim_in_pixel().0 - AXIS_WIDTH) / runs.len() as u32;
    let edges: Vec<u32> = (1..runs.len() as u32).map(|index| AXIS_WIDTH + index * each).collect();
    let panels = panels.split_by_breakpoints(edges, [0_u32; 0]);
    for (index, (panel, run)) in panels.iter().zip(runs).enumerate() {
        draw_panel(panel, run, top, if index == 0 { AXIS_WIDTH } else { 0 })?;
    }
    Ok(())
}

fn draw_panel(area: &Area, run: &Run, top: f64, axis_width: u32) -> Result<()> {
    let colour = if run.strategy.uses_module() { GUARD } else { OTHERS };
    let left = axis_width as i32;
    area.draw_text(run.strategy.title(), &text(17, colour), (left, 0))?;
    let totals = format!("{} queries, peak {}", grouped(run.total().queries), grouped(run.peak()));
    area.draw_text(&totals, &text(14, INK), (left, 17))?;

    let seconds = |ms: u64| ms as f64 / 1000.0;
    let mut chart = ChartBuilder::on(area)
        .margin_top(36)
        .margin_right(14)
        .x_label_area_size(20)
        .y_label_area_size(axis_width)
        .build_cartesian_2d(0.0..seconds(run.event.length()), 0.0..top)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .label_style(text(14, FAINT))
        .x_labels(5)
        .y_labels(5)
        .x_label_formatter(&|time| format!("{time:.0} s"))
        .y_label_formatter(&|rate| grouped(*rate as u64))
        .draw()?;
    let steps = (0..)
        .zip(bins(run))
        .flat_map(|(bin, rate)| [bin, bin + 1].map(|edge| (seconds(edge * BIN_MS), rate as f64)));
    chart.draw_series(
        AreaSeries::new(steps, 0.0, colour.mix(0.3)).border_style(colour.stroke_width(2)),
    )?;
    Ok(())
}

fn bins(run: &Run) -> impl Iterator<Item = u64> {
    let starts = (0..run.event.length()).step_by(BIN_MS as usize);
    starts.map(|start| run.queries_during(start..start + BIN_MS) * 1000 / BIN_MS)
}

fn text(size: u32, colour: RGBColor) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&colour)
}
