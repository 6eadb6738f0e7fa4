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

/// What a stream keeps in the frame. It changes only where a run starts.
#[derive(Clone, Copy)]
pub struct Stream {
    /// Those of each vector.
    pub bytes: u16,
    /// For each word of an aligned store, its place in the held vector and the next one together.
    order: Address<Value>,
    /// The mask of the late words, where there are no shuffles of two vectors.
    late: Address<Value>,
    /// What takes an address of the run back to alignment.
    back: Address<Value>,
    /// Room for a vector whose words are stored one by one.
    words: Address<Value>,
}

/// What a stream keeps in registers: the last vector, whose late words are not stored yet, and the
/// address at which the run goes on, or 0.
pub type Run = [Value; 2];

impl Select {
    /// Whether vectors of so many bytes can be streamed.
    pub fn streams(bytes: i64) -> bool {
        bytes >= PIECE_BYTES.into()
    }

    fn room(&mut self, bytes: u16) -> Address<Value> {
        self.build.reserve(bytes.into(), bytes.min(WIDEST_BYTES).into())
    }

    pub fn open_stream(&mut self, bytes: u16) -> (Stream, Run) {
        let [order, late, words, back] = [bytes, bytes, bytes, 8].map(|size| self.room(size));
        (Stream { bytes, order, late, back, words }, [self.repeated(4, 0, bytes), self.integer(0)])
    }

    fn get(&mut self, address: Address<Value>, ty: Type) -> Value {
        let opcode = if ty.bank == Bank::General { Mov } else { Vmovups };
        self.build.pinned(Instruction::new(opcode, &[Operand::Memory(address, ty.bytes)]), ty)
    }

    fn put(&mut self, address: Address<Value>, value: Value, bytes: u16) {
        self.build.effect(Instruction::new(
            Vmovups,
            &[Operand::Memory(address, bytes), Operand::Value(value, bytes)],
        ));
    }

    /// The values of `rare` if `a` stands so to `b`, and else those of `usual`.
    fn unless<const N: usize>(
        &mut self,
        (a, condition, b): (Value, Condition, Operand<Value>),
        rare: impl FnOnce(&mut Select) -> [Value; N],
        usual: impl FnOnce(&mut Select) -> [Value; N],
    ) -> [Value; N] {
        self.build.open_arm();
        let (x, first) = (rare(self), self.build.close());
        self.build.open_arm();
        let (y, second) = (usual(self), self.build.close());
        let pairs = x.into_iter().zip(y).map(|(x, y)| [x, y]);
        let joined = self.build.branch((Cause::Rare, compare(a, b), condition), [first, second], pairs);
        std::array::from_fn(|at| joined[at])
    }

    pub fn stream(&mut self, stream: Stream, [held, next]: Run, site: &Site, raw: Value) -> Run {
        let (ty, pointer) = (vector(stream.bytes), self.pointer(site.address));
        let goes_on = |select: &mut Select| {
            let order = select.get(stream.order, ty);
            let aligned = if select.target.masks {
                select.add(on(Vpermt2ps, ty.bytes, &[held, order, raw], None).tied(), ty)
            } else {
                let late = select.get(stream.late, ty);
                let both = select.packed(Vblendvps, ty.bytes, &[raw, held, late], None);
                match ty.bytes {
                    PIECE_BYTES => select.packed(Vpermilps, ty.bytes, &[both, order], None),
                    _ => select.packed(Vpermps, ty.bytes, &[order, both], None),
                }
            };
            let back = select.get(stream.back, Type::INTEGER);
            let to = Address { index: Some((back, 1)), ..Address::of(pointer) };
            let operands = [Operand::Memory(to, ty.bytes), Operand::Value(aligned, ty.bytes)];
            select.build.effect(site.with(Vmovntps, &operands));
            [select.plus(pointer, stream.bytes.into())]
        };
        let restarts = |select: &mut Select| {
            select.close_stream(stream, [held, next]);
            let odd = select.remainder(pointer, 4, (0, 0));
            let plainly = |select: &mut Select| {
                select.put(Address::of(pointer), raw, ty.bytes);
                [select.integer(0)]
            };
            let test = (odd, Condition::NotEqual, Operand::Immediate(0));
            select.unless(test, plainly, |select| [select.start(stream, pointer, raw)])
        };
        let [next] = self.unless((pointer, Condition::NotEqual, Operand::Value(next, 8)), restarts, goes_on);
        [raw, next]
    }

    /// The bytes from an address to the next multiple of a vector's, and their difference from that.
    fn early_and_back(&mut self, stream: Stream, pointer: Value) -> [Value; 2] {
        let skew = self.remainder(pointer, stream.bytes.into(), (0, 0));
        let back = self.plus_times(None, skew, -1);
        [self.plus(back, stream.bytes.into()), back]
    }

    /// Starts a run, and gives the address at which it goes on.
    fn start(&mut self, stream: Stream, pointer: Value, raw: Value) -> Value {
        let ([early, back], ty) = (self.early_and_back(stream, pointer), vector(stream.bytes));
        self.store_integer(stream.back, Operand::Value(back, 8));
        let words = self.quotient(early, 4, (0, 0));
        let words = self.add(on(Vmovd, 4, &[words], None), vector(4));
        let words = self.add(on(Vpbroadcastd, 4, &[words], None), ty);
        let [places, after] =
            [0, 1].map(|from| self.words(4, (from..).take((ty.bytes / 4).into())));
        let order = self.packed(Vpaddd, ty.bytes, &[words, places], None);
        self.put(stream.order, order, ty.bytes);
        if !self.target.masks {
            let late = self.packed(Vpcmpgtd, ty.bytes, &[after, words], None);
            self.put(stream.late, late, ty.bytes);
        }
        self.put(stream.words, raw, ty.bytes);
        let first = self.integer(0);
        self.copy_words(Address::of(pointer), stream.words, first, Operand::Value(early, 8));
        self.plus(pointer, stream.bytes.into())
    }

    /// Stores the late words of the last vector.
    pub fn close_stream(&mut self, stream: Stream, [held, next]: Run) {
        let ([early, _], end) = (self.early_and_back(stream, next), Operand::Immediate(stream.bytes.into()));
        let flush = |select: &mut Select| {
            select.put(stream.words, held, stream.bytes);
            select.copy_words(Address::of(next).plus(-i32::from(stream.bytes)), stream.words, early, end);
            []
        };
        self.unless((early, Condition::NotEqual, end), flush, |_| []);
    }

    fn copy_word(&mut self, to: Address<Value>, from: Address<Value>, touch: Option<u32>) {
        let word = self.get(from, Type { bank: Bank::General, bytes: 4 });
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
        let from = stream.words;
        self.put(from, raw, stream.bytes);
        for word in 0..words {
            self.copy_word(
                site.address.plus(4 * word),
                from.plus(4 * word),
                (word == 0).then_some(site.touch),
            );
        }
    }

    /// Makes the non-temporal stores so far visible before any later store.
    pub fn fence(&mut self) {
        self.build.effect(Instruction::new(Sfence, &[]));
    }
}
