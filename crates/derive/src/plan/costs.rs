//! The cycle counts by which the choice of lanes and of the register pack weighs its candidates.

use rhocast_machine::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Costs {
    pub change: f64,
    pub l2_load: f64,
    pub short_loop: f64,
    pub load: f64,
    pub slack: f64,
    pub small: f64,
    pub aside: f64,
    pub rank: f64,
    pub scatter: f64,
    pub apart: f64,
    pub interleave: f64,
    pub tail: f64,
    pub transpose: f64,
    pub gather: f64,
    pub dividing: f64,
    pub buffered: f64,
    pub row: f64,
    pub plain: f64,
}

impl Costs {
    pub fn of(_: &Shape) -> Costs {
        let k = crate::knob;
        Costs {
            change: k("change", 0.03),
            l2_load: k("l2_load", 3.9),
            short_loop: k("short_loop", 1.25),
            load: k("load", 1.0 / 32.0),
            slack: k("slack", 0.5),
            small: k("small", 1e-3),
            aside: k("aside", 1.5),
            rank: k("rank", 0.5),
            scatter: k("scatter", 4.0),
            apart: k("apart", 2.0),
            interleave: k("interleave", 1.2),
            tail: k("tail", 2.0),
            transpose: k("transpose", 0.8),
            gather: k("gather", 2.0),
            dividing: k("dividing", 4.0),
            buffered: k("buffered", 1.25),
            row: k("row", 1.0),
            plain: k("plain", 1.0),
        }
    }
}
