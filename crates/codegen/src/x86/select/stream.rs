//! Non-temporal stores of consecutive vectors, at any alignment.
//!
//! Only an aligned vector can skip the caches, so each store takes the late words of one vector and
//! the early words of the next. The words at both ends of a run skip the caches too, one by one,
//! since a line that is written both ways is very slow.

use iced_x86::Mnemonic::*;

use super::{Select, Site, on, vector};
use crate::instruction::{Address, Bank, Cause, Condition, Instruction, Operand};
use crate::ssa::{Type, Value};
use crate::x86::{PIECE_BYTES, WIDEST_BYTES, compare};

#[derive(Clone, Copy)]
pub struct Stream {
    /// Those of each vector.
    pub bytes: u16,
    /// Room in the frame for a vector whose words are stored one by one.
    words: Address<Value>,
}

/// What a stream knows of its run. It is kept in registers, since a load waits long behind such stores:
/// - the last vector, whose late words are not stored yet;
/// - the address at which the run goes on, or 0;
/// - what takes an address of the run back to alignment;
/// - for each word of an aligned store, its place in the last vector and the next one together;
/// - the mask of the late words, for machines with no shuffle of two vectors.
pub type Run = [Value; 5];

impl Select {
    /// Whether vectors of so many bytes can be streamed.
    pub fn streams(bytes: i64) -> bool {
        bytes >= PIECE_BYTES.into()
    }

    pub fn open_stream(&mut self, bytes: u16) -> (Stream, Run) {
        let words = self.build.reserve(bytes.into(), bytes.min(WIDEST_BYTES).into());
        let (zeros, zero) = (self.repeated(4, 0, bytes), self.integer(0));
        (Stream { bytes, words }, [zeros, zero, zero, zeros, zeros])
    }

    fn put(&mut self, address: Address<Value>, value: Value, bytes: u16) {
        let operands = [Operand::Memory(address, bytes), Operand::Value(value, bytes)];
        self.build.effect(Instruction::new(Vmovups, &operands));
    }

    /// The values of `rare` if two integers differ, and else those of `usual`.
    pub(super) fn unless_equal<const N: usize>(
        &mut self,
        (a, b): (Value, Operand<Value>),
        rare: impl FnOnce(&mut Select) -> [Value; N],
        usual: impl FnOnce(&mut Select) -> [Value; N],
    ) -> [Value; N] {
        self.build.open_arm();
        let (x, first) = (rare(self), self.build.close());
        self.build.open_arm();
        let (y, second) = (usual(self), self.build.close());
        let test = (Cause::Rare, compare(a, b), Condition::NotEqual);
        let joined =
            self.build.branch(test, [first, second], x.into_iter().zip(y).map(|(x, y)| [x, y]));
        std::array::from_fn(|at| joined[at])
    }

    /// Stores a vector. A run starts only on a word, which elements of two bytes may miss.
    pub fn stream(&mut self, stream: Stream, run: Run, site: &Site, raw: Value) -> Run {
        let (is_on_word, pointer) = (site.dtype.bytes() >= 4, self.pointer(site.address));
        if pointer == run[1] {
            return self.go_on(stream, run, site, raw);
        }
        let restart = |select: &mut Select| {
            select.close_stream(stream, run);
            if is_on_word {
                return select.start(stream, site, raw);
            }
            let plainly = |select: &mut Select| {
                select.put(site.address, raw, stream.bytes);
                [raw, select.integer(0), run[2], run[3], run[4]]
            };
            let odd = select.low_bits(pointer, 4);
            select.unless_equal((odd, Operand::Immediate(0)), plainly, |select| {
                select.start(stream, site, raw)
            })
        };
        let mut run = self.unless_equal((pointer, Operand::Value(run[1], 8)), restart, |select| {
            select.go_on(stream, run, site, raw)
        });
        if is_on_word {
            run[1] = self.pointer(site.address.plus(stream.bytes.into()));
        }
        run
    }

    fn go_on(
        &mut self,
        stream: Stream,
        [held, _, back, order, late]: Run,
        site: &Site,
        raw: Value,
    ) -> Run {
        let bytes = stream.bytes;
        let aligned = if self.target.masks {
            self.add(on(Vpermt2ps, bytes, &[held, order, raw], None).tied(), vector(bytes))
        } else {
            let both = self.packed(Vblendvps, bytes, &[raw, held, late], None);
            match bytes {
                PIECE_BYTES => self.packed(Vpermilps, bytes, &[both, order], None),
                _ => self.packed(Vpermps, bytes, &[order, both], None),
            }
        };
        let Address { displacement, .. } = site.address;
        let start = self.pointer(site.address.plus(-displacement));
        let to = Address { index: Some((back, 1)), ..Address::of(start).plus(displacement) };
        self.build.effect(
            site.with(Vmovntps, &[Operand::Memory(to, bytes), Operand::Value(aligned, bytes)]),
        );
        [raw, self.pointer(site.address.plus(bytes.into())), back, order, late]
    }

    /// The bytes from an address to the next multiple of a vector's, and their difference from that.
    fn early_and_back(&mut self, stream: Stream, pointer: Value) -> [Value; 2] {
        let skew = self.low_bits(pointer, stream.bytes.into());
        let back = self.plus_times(None, skew, -1);
        [self.plus(back, stream.bytes.into()), back]
    }

    fn start(&mut self, stream: Stream, site: &Site, raw: Value) -> Run {
        let (bytes, pointer) = (stream.bytes, self.pointer(site.address));
        let [early, back] = self.early_and_back(stream, pointer);
        self.put(stream.words, raw, bytes);
        let first = self.integer(0);
        self.copy_words(Address::of(pointer), stream.words, first, Operand::Value(early, 8));
        let words = self.shifted(early, 4);
        let words = self.add(on(Vmovd, 4, &[words], None), vector(4));
        let words = self.add(on(Vpbroadcastd, 4, &[words], None), vector(bytes));
        let [places, after] = [0, 1].map(|from| self.words(4, (from..).take((bytes / 4).into())));
        let order = self.packed(Vpaddd, bytes, &[words, places], None);
        let late = if self.target.masks {
            order
        } else {
            self.packed(Vpcmpgtd, bytes, &[after, words], None)
        };
        [raw, self.pointer(site.address.plus(bytes.into())), back, order, late]
    }

    /// Stores the late words of the last vector.
    pub fn close_stream(&mut self, stream: Stream, [held, next, ..]: Run) {
        let ([early, _], end) =
            (self.early_and_back(stream, next), Operand::Immediate(stream.bytes.into()));
        let flush = |select: &mut Select| {
            select.put(stream.words, held, stream.bytes);
            select.copy_words(
                Address::of(next).plus(-i32::from(stream.bytes)),
                stream.words,
                early,
                end,
            );
            []
        };
        self.unless_equal((early, end), flush, |_| []);
    }

    fn copy_word(&mut self, to: Address<Value>, from: Address<Value>, touch: Option<u32>) {
        let load = Instruction::new(Mov, &[Operand::Memory(from, 4)]);
        let word = self.build.pinned(load, Type { bank: Bank::General, bytes: 4 });
        let store = Instruction::new(Movnti, &[Operand::Memory(to, 4), Operand::Value(word, 4)]);
        self.build.effect(Instruction { touch, ..store });
    }

    /// The words from byte `first` to byte `end`, which is greater.
    fn copy_words(
        &mut self,
        to: Address<Value>,
        from: Address<Value>,
        first: Value,
        end: Operand<Value>,
    ) {
        let variable = self.build.variable(false);
        self.build.open_loop();
        let at = self.build.carry(first, Type::INTEGER, variable);
        let [to, from] = [to, from].map(|address| Address { index: Some((at, 1)), ..address });
        self.copy_word(to, from, None);
        let next = self.plus(at, 4);
        self.build.close_loop(None, &[next], (0, end));
    }

    /// Stores the first words of a raw vector, one by one.
    pub fn stream_words(&mut self, stream: Stream, site: &Site, raw: Value, words: i32) {
        self.put(stream.words, raw, stream.bytes);
        for word in 0..words {
            let touch = (word == 0).then_some(site.touch);
            self.copy_word(site.address.plus(4 * word), stream.words.plus(4 * word), touch);
        }
    }

    /// Makes the non-temporal stores so far visible before any later store.
    pub fn fence(&mut self) {
        self.build.effect(Instruction::new(Sfence, &[]));
    }
}
