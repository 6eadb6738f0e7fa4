//! Loads, stores and shuffles.

use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::{Access, Space};

use super::helpers::literal;
use super::phase::Printer;
use super::value::{Lanes, Value};
use crate::family::storage_type;

/// Elements up to this far apart are picked from whole vectors.
const MOST_WAYS: i64 = 4;

impl Printer<'_> {
    pub fn read(&mut self, access: &Access, lanes: &Lanes) -> Value {
        if let Space::Register { lanes: size } = self.onf[access.buffer].space {
            return self.shuffle(access, size, lanes);
        }
        let (width, zero) = (lanes.width(), literal(0.0, self.onf.compute));
        let safe = self.in_range(access);
        if !lanes.varies(&access.offset) {
            let element = self.element(access, &access.offset);
            let text = match lanes.mask.as_ref().filter(|_| !safe) {
                None => element,
                Some(_) => format!(
                    "({}({}) ? {element} : {zero})",
                    self.helpers.name("any", width),
                    self.active_mask(lanes)
                ),
            };
            return Value { text, vector: false };
        }
        let first = lanes.at(&access.offset, 0);
        let stride = lanes.stride(&access.offset);
        let text = match stride.filter(|_| safe || lanes.all_active()) {
            Some(1) => self.load(access, &first, width),
            Some(-1) => {
                let whole = self.load(access, &(first - (width - 1)), width);
                self.permute(&whole, &whole, (0..width).rev(), width)
            }
            Some(ways @ 2..=MOST_WAYS) => self.pick_strided(access, ways, (0, width - 1), lanes),
            _ => match (self.masked_load(access, lanes), stride.zip(lanes.known_ends())) {
                (Some(text), _) => return Value { text, vector: true },
                (None, Some((ways @ 1..=MOST_WAYS, (low, high))))
                    if ways * (high - low) + 1 >= width =>
                {
                    self.pick_strided(access, ways, (low, high), lanes)
                }
                (None, _) => self.gather(access, lanes, safe),
            },
        };
        Value { text: self.share(text, &Expr::Read(access.clone()), lanes), vector: true }
    }

    /// Picks the lanes `low..=high`, whose elements are `ways` apart, from whole vectors. The last of
    /// those ends at the last element that is wanted, so nothing past it is read.
    fn pick_strided(
        &mut self,
        access: &Access,
        ways: i64,
        (low, high): (i64, i64),
        lanes: &Lanes,
    ) -> String {
        let (width, first) = (lanes.width(), lanes.at(&access.offset, low));
        let source = |lane: i64| {
            let place = ways * (lane.clamp(low, high) - low);
            let start = (place - place % width).min(ways * (high - low) + 1 - width);
            let whole = self.load(access, &(first.clone() + start), width);
            (self.share(whole, &Expr::Read(access.clone()), lanes), place - start)
        };
        let sources: Vec<(String, i64)> = (0..width).map(source).collect();
        self.select_lanes(&sources)
    }

    /// One instruction that loads the active lanes and zeroes the rest, if there is one for `access`.
    pub fn masked_load(&mut self, access: &Access, lanes: &Lanes) -> Option<String> {
        let fits = lanes.stride(&access.offset) == Some(1)
            && self.onf[access.buffer].dtype == self.onf.compute;
        (fits && self.arrays.contains_key(&access.buffer)).then(|| {
            let (address, mask) =
                (self.address(access, &lanes.at(&access.offset, 0)), self.active_mask(lanes));
            let text =
                format!("{}({address}, {mask})", self.helpers.name("load_if", lanes.width()));
            self.share(text, &Expr::Read(access.clone()), lanes)
        })
    }

    fn gather(&mut self, access: &Access, lanes: &Lanes, safe: bool) -> String {
        let zero = literal(0.0, self.onf.compute);
        let lane = |lane: i64| {
            let offset = self.index(&lanes.at(&access.offset, lane).simplify(&self.onf.vars));
            match lanes.mask.as_ref().filter(|_| !safe) {
                _ if !lanes.fixed[lane as usize] || self.onf[access.buffer].len == 0 => {
                    zero.clone()
                }
                // A masked lane reads element 0. A branch for each lane would take gcc seconds.
                Some(mask) => self.element_at(access, &format!("({offset}) & {mask}[{lane}]")),
                None => self.element_at(access, &offset),
            }
        };
        let texts: Vec<String> = (0..lanes.width()).map(lane).collect();
        self.build("vec", lanes, |lane| texts[lane as usize].clone())
    }

    /// Whether the access is inside its buffer in every lane, whatever the guards around it say.
    fn in_range(&self, access: &Access) -> bool {
        let (low, high) = access.offset.range(&self.onf.vars);
        low >= 0 && high < self.onf[access.buffer].len
    }

    fn address(&self, access: &Access, offset: &Index) -> String {
        format!("{} + ({})", self.arrays[&access.buffer], self.index(offset))
    }

    /// The name of the helper that does `what` to the elements of `access`.
    fn typed(&mut self, what: &str, access: &Access, width: i64) -> String {
        match self.onf[access.buffer].dtype {
            dtype if dtype == self.onf.compute => self.helpers.name(what, width),
            dtype => self.helpers.name(&format!("{what}_{dtype}_"), width),
        }
    }

    fn load(&mut self, access: &Access, offset: &Index, width: i64) -> String {
        format!("{}({})", self.typed("load", access, width), self.address(access, offset))
    }

    fn element(&mut self, access: &Access, offset: &Index) -> String {
        self.element_at(access, &self.index(offset))
    }

    fn element_at(&mut self, access: &Access, offset: &str) -> String {
        let array = self.arrays[&access.buffer].clone();
        match self.onf[access.buffer].dtype {
            dtype if dtype == self.onf.compute => format!("{array}[{offset}]"),
            DType::F32 | DType::F64 => {
                format!("(({}){array}[{offset}])", storage_type(self.onf.compute))
            }
            _ => format!("{}({array} + ({offset}))", self.typed("load", access, 1)),
        }
    }

    fn permute(
        &mut self,
        a: &str,
        b: &str,
        order: impl Iterator<Item = i64>,
        width: i64,
    ) -> String {
        let order: Vec<String> = order.map(|lane| lane.to_string()).collect();
        format!("RC_SHUFFLE({}, {a}, {b}, {})", self.helpers.name("mask", width), order.join(", "))
    }

    /// A read of registers with `size` lanes each.
    fn shuffle(&mut self, access: &Access, size: i64, lanes: &Lanes) -> Value {
        let names = self.registers[&access.buffer].clone();
        let source = |lane: i64| {
            let offset = lanes.at(&access.offset, lane).constant();
            (&names[(offset / size) as usize], offset % size)
        };
        let element = |(name, lane): (&String, i64)| {
            if size == 1 { name.clone() } else { format!("{name}[{lane}]") }
        };
        if !lanes.varies(&access.offset) {
            return Value { text: element(source(0)), vector: false };
        }
        let width = lanes.width();
        let sources: Vec<(&String, i64)> = (0..width).map(source).collect();
        let text = match size == width {
            true => self.select_lanes(
                &sources.iter().map(|(name, lane)| (name.to_string(), *lane)).collect::<Vec<_>>(),
            ),
            false
                if size > width
                    && sources[0].1 % width == 0
                    && (0..width).all(|lane| {
                        sources[lane as usize] == (sources[0].0, sources[0].1 + lane)
                    }) =>
            {
                self.piece(sources[0].0, size, sources[0].1, width)
            }
            false => self.build("vec", lanes, |lane| element(sources[lane as usize])),
        };
        Value { text, vector: true }
    }

    /// The `count` lanes from `first`, which is a multiple of that, of a vector with `size` lanes.
    fn piece(&mut self, vector: &str, size: i64, first: i64, count: i64) -> String {
        let [whole, part] = [size, count].map(|lanes| self.helpers.name("vec", lanes));
        format!("RC_PIECE({whole}, {part}, {vector}, {})", first / count)
    }

    /// The vector that takes each of its lanes from a given lane of a given vector.
    fn select_lanes(&mut self, sources: &[(String, i64)]) -> String {
        let width = sources.len() as i64;
        let mut vectors: Vec<&String> = Vec::new();
        for (vector, _) in sources {
            vectors.extend((!vectors.contains(&vector)).then_some(vector));
        }
        let own = || sources.iter().map(|(_, lane)| *lane);
        match vectors[..] {
            [only] if own().eq(0..width) => return only.clone(),
            [only] => return self.permute(only, only, own(), width),
            _ => {}
        }
        // Each further vector is shuffled in, and the lanes that are filled already stay in place.
        let mut text = vectors[0].clone();
        for (round, next) in vectors[1..].iter().enumerate() {
            let order =
                sources.iter().zip(0..).map(|((vector, from), lane)| match vector == *next {
                    true => width + from,
                    false if round == 0 && vector == vectors[0] => *from,
                    false => lane,
                });
            text = self.permute(&text, next, order, width);
        }
        text
    }

    pub fn store(&mut self, to: &Access, value: &Expr<Access>, nontemporal: bool, lanes: &Lanes) {
        let (text, width) = (self.vector(value, lanes), lanes.width());
        let first = lanes.at(&to.offset, 0);
        if let Space::Register { lanes: size } = self.onf[to.buffer].space {
            let name = &self.registers[&to.buffer][(first.constant() / size) as usize];
            return self.line(&format!("{name} = {text};"));
        }
        let active = lanes.fixed.iter().filter(|active| **active).count() as i64;
        let address = self.address(to, &first);
        let stride = lanes.stride(&to.offset);
        if nontemporal
            && stride == Some(1)
            && let Some(line) = self.stream(to, &address, &text, (active, width))
        {
            return self.line(&line);
        }
        let line = match stride {
            _ if width == 1 => return self.store_element(to, &first, &text),
            Some(1) if active == width => {
                format!("{}({address}, {text});", self.typed("store", to, width))
            }
            stride => return self.store_pieces(to, text, value, active, stride == Some(1), lanes),
        };
        self.line(&line);
    }

    /// The first `active` lanes: as ever narrower vectors where they are `consecutive`, else one by one.
    fn store_pieces(
        &mut self,
        to: &Access,
        text: String,
        value: &Expr<Access>,
        active: i64,
        consecutive: bool,
        lanes: &Lanes,
    ) {
        let name = self.share(text, value, lanes);
        let mut done = 0;
        while done < active {
            let count = if consecutive { 1 << (active - done).ilog2() } else { 1 };
            let offset = lanes.at(&to.offset, done).simplify(&self.onf.vars);
            if count == 1 {
                self.store_element(to, &offset, &format!("{name}[{done}]"));
            } else {
                let piece = self.piece(&name, lanes.width(), done, count);
                let line = format!(
                    "{}({}, {piece});",
                    self.typed("store", to, count),
                    self.address(to, &offset)
                );
                self.line(&line);
            }
            done += count;
        }
    }

    fn store_element(&mut self, to: &Access, offset: &Index, text: &str) {
        let element = format!("{}[{}]", self.arrays[&to.buffer], self.index(offset));
        let line = match self.onf[to.buffer].dtype {
            dtype if dtype == self.onf.compute => format!("{element} = {text};"),
            dtype @ (DType::F32 | DType::F64) => {
                format!("{element} = ({}){text};", storage_type(dtype))
            }
            _ => format!("{}({}, {text});", self.typed("store", to, 1), self.address(to, offset)),
        };
        self.line(&line);
    }
}
