//! The frame of every report, and the pieces that it is made of. All text is escaped by `html!`.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use crate::Report;
use crate::plot::{self, Chart, Evidence};

const STYLE: &str = include_str!("page.css");
/// The page may load nothing and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A report that is being written.
#[derive(Default)]
pub struct Page {
    plots: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl Page {
    /// Draws a chart in the page, and keeps it to be saved alone.
    pub fn figure(&mut self, name: &str, chart: &Chart) -> Markup {
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let stem: String = name.chars().map(safe).take(80).collect();
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = std::iter::once(stem.clone()).chain(numbered);
        let name = names.find(|name| self.plots.iter().all(|(taken, _)| taken != name));
        let svg = plot::draw(chart);
        let markup = html! { figure { (PreEscaped(&svg)) } };
        self.plots.extend(name.map(|name| (name, svg)));
        markup
    }

    pub fn finish(self, title: &str, headline: String, body: Markup) -> Report {
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (title) }
                    p.answer { (headline) }
                    @for warning in &self.warnings { p.warning { (warning) } }
                    (body)
                    footer {
                        "Values are " (value(Evidence::Measured, "measured")) ", "
                        (value(Evidence::Modelled, "modelled")) " or "
                        (value(Evidence::Emulated, "emulated")) ". Written by rhocast "
                        (env!("CARGO_PKG_VERSION")) "."
                    }
                }
            }
        };
        Report { headline, html: markup.into_string(), plots: self.plots, warnings: self.warnings }
    }
}

/// A figure that looks like where it is from.
pub fn value(evidence: Evidence, text: impl Render) -> Markup {
    html! { span class=(evidence.name()) title=(evidence.name()) { (text) } }
}

pub fn modelled(text: impl Render) -> Markup {
    value(Evidence::Modelled, text)
}

pub fn plain(text: impl Render) -> Markup {
    text.render()
}

pub fn or_unknown(known: Option<Markup>) -> Markup {
    known.unwrap_or_else(|| html! { span.unknown { "unknown" } })
}

/// A table whose first cell in each row names the row. It scrolls where the page is too narrow.
pub fn table(header: &[impl Render], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for name in header { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr {
                @for (at, cell) in row.iter().enumerate() {
                    @if at == 0 { th scope="row" { (cell) } } @else { td { (cell) } }
                }
            } } }
        } }
    }
}

/// Pairs of a name and some words.
pub fn facts(rows: impl IntoIterator<Item = [String; 2]>) -> Markup {
    html! { dl { @for [name, words] in rows { dt { (name) } dd { (words) } } } }
}

/// What is long stays folded until it is asked for, or printed.
pub fn folded(summary: impl Render, body: Markup) -> Markup {
    html! { details { summary { (summary) } (body) } }
}
