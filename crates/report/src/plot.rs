//! Charts as SVG. `plotters` draws each mark, which then gets its hover text and its classes.
//! Colours and dashes are in `plot.css`, so that they follow the reader's light or dark.

use std::ops::Range;

use maud::{PreEscaped, html};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const STYLE: &str = include_str!("plot.css");
/// In half pixels, as all lengths here are, since `plotters` rounds to whole ones.
const WIDTH: i32 = 1040;
const PLOT_HEIGHT: i32 = 520;
const BAR_HEIGHT: i32 = 84;
/// The room left of the plot, right of it, above it and under it.
const MARGINS: [i32; 4] = [174, 50, 64, 84];
/// The height of a line of text, and the mean width of a letter.
const LINE: i32 = 38;
const LETTER: i32 = 14;
/// No axis goes further, so that its ends are finite whatever a file holds.
const FURTHEST: f64 = 1e100;
const COLOURS: usize = 6;
const MOST_TICKS: usize = 6;

/// Where a value is from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    Measured,
    Modelled,
    Emulated,
}

impl Evidence {
    pub fn name(self) -> &'static str {
        match self {
            Evidence::Measured => "measured",
            Evidence::Modelled => "modelled",
            Evidence::Emulated => "emulated",
        }
    }
}

pub type Point = (f64, f64);

#[derive(Clone, Debug)]
pub enum Shape {
    Line(Vec<Point>),
    Area(Vec<Point>),
    Dot(Point),
    SmallDot(Point),
    /// A thin line up the whole plot.
    Rule(f64),
    /// A bar from 0 to `length`, in a row from the top, under a label if it has one.
    Bar {
        row: usize,
        length: f64,
        thin: bool,
        label: String,
    },
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub shape: Shape,
    pub evidence: Evidence,
    /// Grey if there is none.
    pub colour: Option<usize>,
    pub hover: String,
    /// Its words in the legend. Of marks with the same words, the first is shown.
    pub legend: Option<String>,
}

impl Shape {
    pub fn mark(self, evidence: Evidence, colour: Option<usize>, hover: String) -> Mark {
        Mark { shape: self, evidence, colour, hover, legend: None }
    }

    fn points(&self) -> Vec<Point> {
        match self {
            Shape::Line(points) | Shape::Area(points) => points.clone(),
            Shape::Dot(point) | Shape::SmallDot(point) => vec![*point],
            Shape::Rule(x) => vec![(*x, f64::NAN)],
            Shape::Bar { length, .. } => vec![(0.0, f64::NAN), (*length, f64::NAN)],
        }
    }
}

impl Mark {
    pub fn named(self, legend: impl Into<String>) -> Mark {
        Mark { legend: Some(legend.into()), ..self }
    }
}

#[derive(Clone)]
pub struct Axis {
    pub label: String,
    /// That of a logarithmic axis.
    pub base: Option<f64>,
    /// A value with its unit.
    pub words: fn(f64) -> String,
}

pub struct Chart {
    pub title: String,
    pub x: Axis,
    /// A chart of bars has none.
    pub y: Option<Axis>,
    pub marks: Vec<Mark>,
}

/// An axis with its ends.
#[derive(Clone)]
struct Scale(Axis, Range<f64>);

impl Scale {
    /// The ends leave a little room around the values that the axis can show.
    fn over(axis: &Axis, values: impl Iterator<Item = f64>) -> Scale {
        let flat = values.map(|value| if axis.base.is_some() { value.ln() } else { value });
        let most = if axis.base.is_some() { FURTHEST.ln() } else { FURTHEST };
        let (low, high) =
            (flat.filter(|value| value.is_finite()).map(|value| value.clamp(-most, most)))
                .fold(None, |ends, x| ends.or(Some((x, x))).map(|(a, b)| (x.min(a), x.max(b))))
                .unwrap_or((0.0, 1.0));
        let room = if high > low { (high - low) / 25.0 } else { 1.0 };
        let ends = match axis.base {
            Some(_) => (low - room.max(0.1)).exp()..(high + room.max(0.1)).exp(),
            None => (if low == 0.0 { low } else { low - room })..high + room,
        };
        Scale(axis.clone(), ends)
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let Range { start, end } = self.1;
        let flat = |value: f64| if self.0.base.is_some() { value.ln() } else { value };
        RangedCoordf64::from(flat(start)..flat(end)).map(&flat(value.max(start).min(end)), limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        let even = || RangedCoordf64::from(self.range()).key_points(MOST_TICKS);
        let Some(base) = self.0.base else { return even() };
        let [first, last] = [self.1.start, self.1.end].map(|end| end.log(base).floor() as i32);
        let step = ((last - first) as usize).div_ceil(MOST_TICKS).max(1);
        let between: &[f64] = if base > 5.0 && last - first <= 2 { &[1., 2., 5.] } else { &[1.] };
        let powers = (first..=last).filter(|power| power % step as i32 == 0);
        let ticks = powers.flat_map(|power| between.iter().map(move |m| m * base.powi(power)));
        let ticks: Vec<f64> = ticks.filter(|tick| self.1.contains(tick)).collect();
        if ticks.len() < 2 { even() } else { ticks }
    }

    fn range(&self) -> Range<f64> {
        self.1.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        // `1.00 ms` is `1 ms` on an axis.
        let words = (self.0.words)(*value);
        let (number, unit) = words.split_at(words.find([' ', '%']).unwrap_or(words.len()));
        let is_decimal = number.contains('.') && !number.contains('e');
        let short = number.trim_end_matches('0').trim_end_matches('.');
        format!("{}{unit}", if is_decimal { short } else { number })
    }
}

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
type Pixel = (i32, i32);

/// Where a chart's values go.
struct Frame {
    size: (u32, u32),
    /// The top left corner of the plot, and the bottom right.
    corners: [Pixel; 2],
    x: Scale,
    y: Scale,
}

/// The chart as an SVG file, which is also a piece of HTML.
pub fn draw(chart: &Chart) -> String {
    let points = || chart.marks.iter().flat_map(|mark| mark.shape.points());
    let rows = chart.marks.iter().filter_map(|mark| match mark.shape {
        Shape::Bar { row, .. } => Some(row as i32 + 1),
        _ => None,
    });
    let [left, right, top, under] = MARGINS;
    let (left, height) = match chart.y {
        Some(_) => (left, PLOT_HEIGHT),
        None => (right, BAR_HEIGHT * rows.max().unwrap_or(1)),
    };
    let legend = legend(chart, top + height + under + LINE);
    let bottom = legend.last().map_or(top + height + under, |(_, (_, y))| *y) + LINE / 2;
    let frame = Frame {
        size: (WIDTH as u32, bottom as u32),
        corners: [(left, top), (WIDTH - right, top + height)],
        x: Scale::over(&chart.x, points().map(|(x, _)| x)),
        y: Scale::over(chart.y.as_ref().unwrap_or(&chart.x), points().map(|(_, y)| y)),
    };
    let paper = frame.layer(|canvas| canvas.fill(&WHITE));
    let title = frame.layer(|canvas| write(canvas, &chart.title, (LETTER, top / 2)));
    let axes = frame.layer(|canvas| frame.axes(canvas, chart));
    let svg = html! {
        svg.plot xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (WIDTH) " " (bottom)}
            width=(WIDTH / 2) height=(bottom / 2) role="img" aria-label=(legible(&chart.title)) {
            style { (PreEscaped(STYLE)) }
            g.paper { (paper) } g.heading { (title) } g.axes { (axes) }
            @for mark in &chart.marks {
                g class=(classes(mark)) {
                    title { (legible(&mark.hover)) }
                    (frame.layer(|canvas| frame.shape(canvas, &mark.shape)))
                }
            }
            @for (mark, at) in legend {
                g class=(classes(mark)) { (frame.layer(|canvas| sample(canvas, mark, at))) }
            }
        }
    };
    svg.into_string()
}

impl Frame {
    /// The elements that `paint` draws.
    fn layer(&self, paint: impl FnOnce(&Canvas) -> Drawn) -> PreEscaped<String> {
        let mut svg = String::new();
        paint(&SVGBackend::with_string(&mut svg, self.size).into_drawing_area())
            .expect("a string can be written to");
        let inside = svg.split_once('>').and_then(|(_, rest)| rest.rsplit_once("</svg>"));
        PreEscaped(inside.map_or("", |(inside, _)| inside.trim()).into())
    }

    fn pixel(&self, (x, y): Point) -> Pixel {
        let [(left, top), (right, bottom)] = self.corners;
        (self.x.map(&x, (left, right)), self.y.map(&y, (bottom, top)))
    }

    fn axes(&self, canvas: &Canvas, chart: &Chart) -> Drawn {
        let [(left, top), (right, bottom)] = self.corners;
        let mut axes = ChartBuilder::on(canvas)
            .margin_top(top)
            .margin_left(LETTER)
            .margin_right(WIDTH - right - 1)
            .margin_bottom(self.size.1 as i32 - bottom - MARGINS[3] - 1)
            .x_label_area_size(MARGINS[3])
            .y_label_area_size(left - LETTER)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let mut mesh = axes.configure_mesh();
        mesh.label_style(("sans-serif", LINE)).x_desc(legible(&chart.x.label));
        match &chart.y {
            Some(y) => mesh.y_desc(legible(&y.label)),
            None => mesh.disable_y_mesh().disable_y_axis(),
        }
        .draw()
    }

    fn shape(&self, canvas: &Canvas, shape: &Shape) -> Drawn {
        let [(left, top), (_, bottom)] = self.corners;
        let pixels: Vec<Pixel> = shape.points().into_iter().map(|at| self.pixel(at)).collect();
        match shape {
            Shape::Line(_) => canvas.draw(&PathElement::new(pixels, BLACK)),
            Shape::Area(_) => canvas.draw(&Polygon::new(pixels, BLACK)),
            Shape::Dot(_) => canvas.draw(&Circle::new(pixels[0], 9, BLACK)),
            Shape::SmallDot(_) => canvas.draw(&Circle::new(pixels[0], 5, BLACK)),
            Shape::Rule(_) => {
                canvas.draw(&PathElement::new([top, bottom].map(|y| (pixels[0].0, y)), BLACK))
            }
            Shape::Bar { row, thin, label, .. } => {
                let y = top + *row as i32 * BAR_HEIGHT;
                let (middle, half) = (y + LINE * 3 / 2, if *thin { 5 } else { 15 });
                write(canvas, label, (left + LETTER / 2, y + LINE / 2))?;
                let corners = [(left, middle - half), (pixels[1].0, middle + half)];
                canvas.draw(&Rectangle::new(corners, BLACK))
            }
        }
    }
}

/// The marks of the legend and their places, in lines from the height `y` down.
fn legend(chart: &Chart, mut y: i32) -> Vec<(&Mark, Pixel)> {
    let (mut entries, mut x) = (Vec::<(&Mark, Pixel)>::new(), LETTER);
    for mark in &chart.marks {
        let is_new = |_: &&String| entries.iter().all(|(shown, _)| shown.legend != mark.legend);
        let Some(words) = mark.legend.as_ref().filter(is_new) else { continue };
        let width = (words.chars().count() as i32 + 6) * LETTER;
        if x > LETTER && x + width > WIDTH {
            (x, y) = (LETTER, y + LINE);
        }
        entries.push((mark, (x, y)));
        x += width;
    }
    entries
}

fn sample(canvas: &Canvas, mark: &Mark, (x, y): Pixel) -> Drawn {
    let (end, half) = (x + 3 * LETTER, LINE / 4);
    let (above, below) = (y - half, y + half);
    match mark.shape {
        Shape::Line(_) => canvas.draw(&PathElement::new([(x, y), (end, y)], BLACK)),
        Shape::Rule(_) => canvas.draw(&PathElement::new([(end, above), (end, below)], BLACK)),
        Shape::Area(_) => {
            canvas.draw(&Polygon::new([(x, above), (end, above), (end, below), (x, below)], BLACK))
        }
        Shape::Bar { .. } => canvas.draw(&Rectangle::new([(x, above), (end, below)], BLACK)),
        Shape::Dot(_) | Shape::SmallDot(_) => canvas.draw(&Circle::new((end - half, y), 9, BLACK)),
    }?;
    write(canvas, mark.legend.as_deref().unwrap_or_default(), (end + LETTER, y))
}

/// Writes as much of `words` as fits right of `at`.
fn write(canvas: &Canvas, words: &str, at: Pixel) -> Drawn {
    let (mut words, room) = (legible(words), ((WIDTH - at.0) / LETTER) as usize);
    if words.chars().count() > room {
        words = words.chars().take(room.saturating_sub(1)).chain(['…']).collect();
    }
    let style = TextStyle::from(("sans-serif", LINE)).pos(Pos::new(HPos::Left, VPos::Center));
    if words.is_empty() { Ok(()) } else { canvas.draw_text(&words, &style, at) }
}

/// XML has no way to write control characters.
fn legible(words: &str) -> String {
    words.replace(|c: char| c.is_control() || ['\u{fffe}', '\u{ffff}'].contains(&c), " ")
}

fn classes(mark: &Mark) -> String {
    let colour = mark.colour.map_or(String::new(), |colour| format!(" c{}", colour % COLOURS));
    let kind = match mark.shape {
        Shape::SmallDot(_) => " small",
        Shape::Rule(_) => " rule",
        _ => "",
    };
    format!("mark {}{colour}{kind}", mark.evidence.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(base: Option<f64>, values: &[f64]) -> Vec<String> {
        let axis = Axis { label: String::new(), base, words: rhocast_core::text::seconds };
        let scale = Scale::over(&axis, values.iter().copied());
        scale.key_points(MOST_TICKS).iter().map(|tick| scale.format_ext(tick)).collect()
    }

    #[test]
    fn ticks_are_round_and_have_units() {
        assert_eq!(ticks(Some(10.0), &[1e-3, 1e-2]), ["1 ms", "2 ms", "5 ms", "10 ms"]);
        assert_eq!(ticks(Some(10.0), &[1e-8, 1.0]), ["10 ns", "1 µs", "100 µs", "10 ms", "1 s"]);
        assert_eq!(ticks(None, &[0.0, 2.0]), ["0 ns", "500 ms", "1 s", "1.5 s", "2 s"]);
    }

    #[test]
    fn an_axis_has_ticks_whatever_its_values() {
        for values in [&[][..], &[0.0], &[f64::NAN, f64::INFINITY, 3.0], &[1e-300, 1e300]] {
            for base in [None, Some(2.0), Some(10.0)] {
                assert!((2..=8).contains(&ticks(base, values).len()), "{values:?} {base:?}");
            }
        }
    }
}
