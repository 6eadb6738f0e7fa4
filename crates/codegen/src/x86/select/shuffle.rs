//! Shuffles. They work on words of four bytes, so that one set of patterns serves f32 and f64.

use iced_x86::Mnemonic::*;

use super::{Select, on, vector};
use crate::instruction::{Instruction, Operand};
use crate::ssa::Value;
use crate::x86::PIECE_BYTES;

/// A value and a place in it, or `None` where anything will do.
pub type Source = Option<(Value, usize)>;

/// The words in a piece of 16 bytes.
const PIECE: usize = 4;

/// The distinct values, in order.
fn values(words: &[Source]) -> Vec<Value> {
    let mut all = Vec::new();
    for (value, _) in words.iter().flatten() {
        all.extend((!all.contains(value)).then_some(*value));
    }
    all
}

/// Whether each word that matters passes a test, given its place, its value and its place there.
fn all(words: &[Source], test: impl Fn(usize, Value, usize) -> bool) -> bool {
    words
        .iter()
        .enumerate()
        .all(|(at, word)| word.is_none_or(|(value, from)| test(at, value, from)))
}

/// The shuffle of one piece that every piece does alike, if no word leaves its piece.
fn in_pieces(words: &[Source]) -> Option<[Source; PIECE]> {
    let pattern: [Source; PIECE] = std::array::from_fn(|at| {
        words
            .iter()
            .skip(at)
            .step_by(PIECE)
            .find_map(|word| word.map(|(value, from)| (value, from % PIECE)))
    });
    let alike = |at, value, from| {
        at / PIECE == from / PIECE && pattern[at % PIECE] == Some((value, from % PIECE))
    };
    all(words, alike).then_some(pattern)
}

/// The source of each piece, if pieces move whole.
fn whole_pieces(words: &[Source]) -> Option<Vec<Source>> {
    let piece = |words: &[Source]| {
        words.iter().find_map(|word| word.map(|(value, from)| (value, from / PIECE)))
    };
    let pieces: Vec<Source> = words.chunks(PIECE).map(piece).collect();
    let whole = |at, value, from| {
        at % PIECE == from % PIECE && pieces[at / PIECE] == Some((value, from / PIECE))
    };
    all(words, whole).then_some(pieces)
}

/// The places of the sources, in fields of so many bits.
fn fields(sources: &[Source], bits: usize) -> Option<i64> {
    Some(
        sources
            .iter()
            .rfold(0, |number, word| number << bits | word.map_or(0, |(_, from)| from as i64)),
    )
}

impl Select {
    /// The vector that takes each of its lanes from a lane of a value.
    pub fn shuffle(&mut self, lanes: &[Source]) -> Value {
        let each = usize::from(self.bytes(1) / 4);
        let words = |lane: &Source| {
            let lane = *lane;
            (0..each).map(move |word| lane.map(|(value, from)| (value, from * each + word)))
        };
        let mut words: Vec<Source> = lanes.iter().flat_map(words).collect();
        words.resize(words.len().max(PIECE), None);
        self.shuffle_words(words)
    }

    /// A scalar in every lane.
    pub fn broadcast(&mut self, scalar: Value, lanes: i64) -> Value {
        self.shuffle(&vec![Some((scalar, 0)); lanes as usize])
    }

    /// So many bytes of a value, from a multiple of that many. They are at least a piece.
    pub(super) fn extract(&mut self, value: Value, bytes: u16, number: usize) -> Value {
        if number == 0 {
            return value;
        }
        let opcode = match (self.target.masks, bytes) {
            (false, _) => Vextractf128,
            (true, PIECE_BYTES) => Vextractf32x4,
            (true, _) => Vextractf32x8,
        };
        let whole = bytes * (number as u16 + 1).next_power_of_two();
        self.add(on(opcode, whole, &[value], Some(number as i64)), vector(bytes))
    }

    /// Two values of so many bytes, one after the other.
    pub(super) fn concatenate(&mut self, [low, high]: [Value; 2], bytes: u16) -> Value {
        let opcode = match (self.target.masks, bytes) {
            (false, _) => Vinsertf128,
            (true, PIECE_BYTES) => Vinsertf32x4,
            (true, _) => Vinsertf32x8,
        };
        let operands =
            [Operand::Value(low, 2 * bytes), Operand::Value(high, bytes), Operand::Immediate(1)];
        self.add(Instruction::new(opcode, &operands), vector(2 * bytes))
    }

    fn shuffle_words(&mut self, mut words: Vec<Source>) -> Value {
        let (width, sources) = (words.len(), values(&words));
        let reach = words.iter().flatten().map(|(_, from)| from + 1).max().unwrap_or(0);
        if reach > width {
            // Where each wider source gives one part of the result's size, that part is taken out.
            let part =
                |value| words.iter().flatten().find(|it| it.0 == value).map(|it| it.1 / width);
            if all(&words, |_, value, from| part(value) == Some(from / width)) {
                for (value, from) in words.iter_mut().flatten() {
                    (*value, *from) =
                        (self.extract(*value, 4 * width as u16, *from / width), *from % width);
                }
            } else {
                words.resize(reach.next_power_of_two(), None);
            }
            return self.shuffle_words(words);
        }
        match sources[..] {
            [] => self.float(0.0, 1),
            [only] => self.permute(only, &words),
            [a, b] => self.merge([a, b], &words),
            _ if width > PIECE && reach <= PIECE => {
                let (low, high) = words.split_at(width / 2);
                let halves = [low, high].map(|half| self.shuffle_words(half.to_vec()));
                self.concatenate(halves, 2 * width as u16)
            }
            [a, b, ..] => {
                let of_two = |word: &Source| word.filter(|(value, _)| [a, b].contains(value));
                let merged = self.merge([a, b], &words.iter().map(of_two).collect::<Vec<_>>());
                let rest = words
                    .iter()
                    .enumerate()
                    .map(|(at, word)| of_two(word).map_or(*word, |_| Some((merged, at))));
                self.shuffle_words(rest.collect())
            }
        }
    }

    /// The place of each word in its source, plus `offset` of that source.
    fn order(&mut self, words: &[Source], offset: impl Fn(Value) -> usize) -> Value {
        self.words(
            4,
            words.iter().map(|word| word.map_or(0, |(value, from)| (from + offset(value)) as u64)),
        )
    }

    /// Words of one value.
    fn permute(&mut self, a: Value, words: &[Source]) -> Value {
        let bytes = 4 * words.len() as u16;
        if all(words, |at, _, from| at == from) {
            a
        } else if let Some(pattern) = in_pieces(words) {
            self.packed(Vshufps, bytes, &[a, a], fields(&pattern, 2))
        } else if all(words, |_, _, from| from == 0) {
            self.add(on(Vbroadcastss, 4, &[a], None), vector(bytes))
        } else if all(words, |at, _, from| from == at % 2) {
            self.add(on(Vbroadcastsd, 8, &[a], None), vector(bytes))
        } else {
            let order = self.order(words, |_| 0);
            self.packed(Vpermps, bytes, &[order, a], None)
        }
    }

    /// Words of two values.
    fn merge(&mut self, [a, b]: [Value; 2], words: &[Source]) -> Value {
        let bytes = 4 * words.len() as u16;
        if let Some(merged) =
            self.merge_at_once([a, b], words).or_else(|| self.merge_at_once([b, a], words))
        {
            return merged;
        }
        if self.target.masks {
            let order = self.order(words, |value| if value == a { 0 } else { words.len() });
            return self.add(on(Vpermt2ps, bytes, &[a, order, b], None).tied(), vector(bytes));
        }
        let own =
            |value| words.iter().map(|word| word.filter(|it| it.0 == value)).collect::<Vec<_>>();
        let placed = [a, b].map(|value| self.permute(value, &own(value)));
        let second: Vec<Source> =
            words.iter().map(|word| word.map(|it| (b, usize::from(it.0 == b)))).collect();
        self.packed(Vblendps, bytes, &placed, fields(&second, 1))
    }

    /// The same by one instruction that needs no vector of places, if there is one.
    fn merge_at_once(&mut self, [a, b]: [Value; 2], words: &[Source]) -> Option<Value> {
        let bytes = 4 * words.len() as u16;
        let by_halves =
            |words: &[Source]| all(words, |at, value, _| value == [a, b][2 * at / words.len()]);
        if let Some(pattern) = in_pieces(words) {
            for (opcode, first) in [(Vunpcklps, 0), (Vunpckhps, 2)] {
                if all(&pattern, |at, value, from| {
                    (value, from) == ([a, b][at % 2], first + at / 2)
                }) {
                    return Some(self.packed(opcode, bytes, &[a, b], None));
                }
            }
            if by_halves(&pattern) {
                return Some(self.packed(Vshufps, bytes, &[a, b], fields(&pattern, 2)));
            }
        }
        let mut of_b = words
            .iter()
            .enumerate()
            .filter_map(|(at, word)| Some((at, word.filter(|it| it.0 == b)?.1)));
        if let (PIECE, Some((at, from)), None) = (words.len(), of_b.next(), of_b.next())
            && all(words, |at, value, from| value == b || at == from)
        {
            return Some(self.packed(
                Vinsertps,
                bytes,
                &[a, b],
                Some((from << 6 | at << 4) as i64),
            ));
        }
        let pieces = whole_pieces(words)
            .filter(|pieces| matches!(pieces.len(), 2 | 4) && by_halves(pieces))?;
        Some(match pieces[..] {
            [Some((_, 0)), Some((_, 0))] => self.concatenate([a, b], PIECE_BYTES),
            _ if self.target.masks => {
                self.packed(Vshuff32x4, bytes, &[a, b], fields(&pieces, pieces.len() / 2))
            }
            _ => self.packed(
                Vperm2f128,
                bytes,
                &[a, b],
                fields(&pieces, 4).map(|number| number | 0x20),
            ),
        })
    }
}
