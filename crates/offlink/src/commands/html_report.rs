//! The output of `offlink explain --html`. It has no script, and every name in it is escaped.

use std::cmp::Reverse;
use std::fmt::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use html_escape::encode_quoted_attribute as escape;
use itertools::Itertools;
use offlink_core::report::{JobRecord, LinkRecord};
use offlink_formats::names::{demangle, remove_image_suffixes};
use offlink_inspect::{Image, contents};
use streemap::Rect;

use super::output::{format_seconds, format_size};

const STYLE: &str = include_str!("html_report.css");

/// More boxes would be too small to see, and would make the page slow.
const MAX_BOX_COUNT: usize = 3000;
const MAX_ROW_COUNT: usize = 500;

/// The treemap's width for a height of 100.
const TREEMAP_WIDTH: f64 = 240.0;

/// A titled table, in both the text and the HTML output.
pub struct Section {
    pub title: &'static str,
    pub header: [&'static str; 4],
    pub rows: Vec<[String; 4]>,
}

pub fn render_page(
    output: &Path,
    summary: &str,
    record: &LinkRecord,
    sections: &[Section],
) -> Result<String> {
    let mut page = format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <title>{0}: offlink</title><style>{STYLE}</style>\n<h1>{0}</h1><p class=summary>{1}</p>\n",
        escape(&output.to_string_lossy()),
        escape(summary)
    );
    write_timeline(&mut page, record)?;
    write_treemap(&mut page, output, record)?;
    for Section { title, header, rows } in sections {
        let (count, header) = (rows.len(), header.join("<th>"));
        writeln!(page, "<h2>{title} <small>{count}</small></h2><div class=list><table><tr><th>{header}")?;
        for row in rows.iter().take(MAX_ROW_COUNT) {
            writeln!(page, "<tr><td>{}", row.iter().map(escape).join("<td>"))?;
        }
        let footer = if count > MAX_ROW_COUNT { "<p>offlink explain --all lists the rest.</p>" } else { "" };
        writeln!(page, "</table>{footer}</div>")?;
    }
    Ok(page)
}

pub fn demangle_label(job: &JobRecord) -> String {
    job.label.split(' ').map(|token| demangle(token.as_bytes())).join(" ")
}

fn write_timeline(page: &mut String, record: &LinkRecord) -> fmt::Result {
    let to_percent = |time: Duration| 100.0 * time.div_duration_f64(record.duration);
    let format_bar = |name: &str, color: usize, start, duration| {
        let style = format!("left:{:.3}%;width:{:.3}%", to_percent(start), to_percent(duration));
        let (name, seconds) = (escape(name), format_seconds(duration));
        format!("<div class=c{color} style='{style}' title='{name}: {seconds}'><span>{name}</span></div>")
    };
    *page += "<h2>Timeline</h2>\n";
    let mut write_lane = |name: &str, bars: String| {
        writeln!(page, "<div class=lane><b>{name}</b><div class=bars>{bars}</div></div>")
    };
    for (depth, stages) in
        &record.stages.iter().sorted_by_key(|stage| stage.depth).chunk_by(|stage| stage.depth)
    {
        let bars = stages.map(|stage| format_bar(&stage.name, 0, stage.start, stage.duration));
        write_lane(if depth == 0 { "stages" } else { "" }, bars.collect())?;
    }
    let activities = record.jobs.iter().map(|job| &job.activity).unique().collect_vec();
    let get_color = |activity| 1 + activities.iter().position(|other| *other == activity).unwrap_or(0) % 6;
    let longest_jobs = record.jobs.iter().sorted_by_key(|job| Reverse(job.duration)).take(MAX_BOX_COUNT);
    for (thread, jobs) in &longest_jobs.sorted_by_key(|job| job.thread).chunk_by(|job| job.thread) {
        let bars = jobs
            .map(|job| format_bar(&demangle_label(job), get_color(&job.activity), job.start, job.duration));
        write_lane(&format!("core {}", thread + 1), bars.collect())?;
    }
    let legend = activities.iter().map(|name| format!("<i class=c{}></i>{}", get_color(name), escape(name)));
    let (legend, end) = (legend.format(" "), format_seconds(record.duration));
    writeln!(page, "<div class=axis><span>0 s</span><span>{legend}</span><span>{end}</span></div>")
}

struct Tile {
    name: String,
    size: u64,
    bounds: Rect<f64>,
    children: Vec<Tile>,
}

impl Tile {
    fn new(name: String, size: u64, children: Vec<Self>) -> Self {
        Self { name, size, bounds: Rect::from_size(0.0, 0.0), children }
    }
}

fn lay_out_tiles(bounds: Rect<f64>, tiles: &mut [Tile]) {
    tiles.sort_by(|first, second| (second.size, &first.name).cmp(&(first.size, &second.name)));
    streemap::squarify(bounds, tiles, |tile| tile.size as f64, |tile, bounds| tile.bounds = bounds);
    for tile in tiles.iter_mut().filter(|tile| !tile.children.is_empty()) {
        lay_out_tiles(tile.bounds, &mut tile.children);
    }
}

/// Instances of one template differ only far into their names, where a box has no room. So the label of such a kernel is
/// its unqualified name, and then the part in which it first differs from the nearest of `sorted_names`.
fn shorten_label(name: &str, sorted_names: &[&str]) -> String {
    let Ok(index) = sorted_names.binary_search(&name) else { return name.to_owned() };
    let neighbors =
        [index.wrapping_sub(1), index + 1].into_iter().filter_map(|index| sorted_names.get(index));
    let measure_prefix =
        |other: &&str| name.bytes().zip(other.bytes()).take_while(|(first, second)| first == second).count();
    let common = &name[..name.floor_char_boundary(neighbors.map(measure_prefix).max().unwrap_or(0))];
    let unprefixed = name.trim_prefix("void ").replace("(anonymous namespace)::", "");
    let (qualified, rest) = unprefixed.split_at(unprefixed.find(['<', '(']).unwrap_or(unprefixed.len()));
    let function = qualified.rsplit("::").next().unwrap_or(qualified);
    match common.trim_end_matches(|character: char| character.is_alphanumeric() || character == '_').len() {
        start if name.len() - start + 1 < rest.len() => format!("{function}…{}", &name[start..]),
        _ => format!("{function}{rest}"),
    }
}

fn write_treemap(page: &mut String, output: &Path, record: &LinkRecord) -> Result<()> {
    let mut files_by_kernel = HashMap::default();
    for (unit, file) in record.units.iter().filter_map(|unit| Some((unit, unit.files.first()?))) {
        files_by_kernel.extend(unit.kernels.iter().map(|name| (remove_image_suffixes(name), file)));
    }
    let mut kernels = Vec::new();
    let read_kernels = |image: Image| Ok((image.target().to_owned(), contents::read(&image, false)?.kernels));
    for file in offlink_inspect::open(&Default::default(), output)? {
        for (target, image_kernels) in file.map_images(|_| true, read_kernels)? {
            let sizes = image_kernels.into_iter().map(|kernel| (kernel.code_size.unwrap_or(0), kernel.name));
            kernels
                .extend(sizes.filter(|&(size, _)| size > 0).map(|(size, name)| (size, name, target.clone())));
        }
    }
    if kernels.is_empty() {
        return Ok(());
    }
    let (count, total) = (kernels.len(), format_size(kernels.iter().map(|(size, ..)| size).sum()));
    let largest = kernels.into_iter().sorted().rev().take(MAX_BOX_COUNT).map(|(size, name, target)| {
        let file = files_by_kernel.get(&remove_image_suffixes(&name)).map_or("", |file| file);
        (file, Tile::new(format!("{} for {target}", demangle(name.as_bytes())), size, Vec::new()))
    });
    let mut files = Vec::new();
    for (file, tiles) in largest.into_group_map() {
        files.push(Tile::new(file.to_owned(), tiles.iter().map(|tile| tile.size).sum(), tiles));
    }
    lay_out_tiles(Rect::from_size(TREEMAP_WIDTH, 100.0), &mut files);

    writeln!(page, "<h2>Code size <small>{count} kernels, {total}, by file</small></h2><div class=map>")?;
    let names =
        files.iter().flat_map(|file| &file.children).map(|tile| &*tile.name).sorted().dedup().collect_vec();
    let mut write_tile = |class: &str, Tile { name, size, bounds: Rect { x, y, w, h }, .. }: &Tile| {
        let (left, width) = (x * 100.0 / TREEMAP_WIDTH, w * 100.0 / TREEMAP_WIDTH);
        let style = format!("left:{left:.3}%;top:{y:.3}%;width:{width:.3}%;height:{h:.3}%");
        let text = if *w > 8.0 && *h > 3.0 { shorten_label(name, &names) } else { String::new() };
        let (name, text, size) = (escape(name), escape(&text), format_size(*size));
        writeln!(page, "<div class={class} style='{style}' title='{name}: {size}'><span>{text}</span></div>")
    };
    for (index, file) in files.iter().enumerate() {
        file.children.iter().try_for_each(|kernel| write_tile(&format!("c{}", 1 + index % 6), kernel))?;
        write_tile("file", file)?;
    }
    Ok(writeln!(page, "</div>")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_shows_where_a_name_differs() {
        let names = [
            "other(int)",
            "void a::sort<a::config<256>, double>(int)",
            "void a::sort<a::config<256>, float>(int)",
        ];
        assert_eq!(
            names.map(|name| shorten_label(name, &names)),
            ["other(int)", "sort…double>(int)", "sort…float>(int)"]
        );
    }
}
